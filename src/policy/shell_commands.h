/* A script's commands, packed: as structs they would take 80 times the size of a dense script. */
#pragma once

#include "base/buffer.h"
#include "config/config.h"

enum shell_part { SHELL_WORDS, SHELL_ASSIGNMENTS, SHELL_OUTPUTS, SHELL_PARTS };

/* A here-document or a here-string. */
struct shell_input {
    const char *text;
    size_t line;
};

/* A command is listed after those in its substitutions. */
struct shell_command {
    size_t line;
    size_t shell;       /* differs for each subshell and substitution */
    struct texts words; /* with their quotes removed; may be empty */
    struct texts assignments;
    struct texts outputs; /* the files that it is redirected to */
    const struct shell_input *input;
    const char *function;  /* the one whose body it is in, or NULL */
    size_t first_upstream; /* from this index up to the next one are the commands that are piped into it */
    size_t first_inner;    /* and from there up to its own those in its substitutions */
    bool forks;            /* it is piped, or in the background */
};

/* The command's own lists are passed over. Each of `parts` holds texts that end in a NUL. */
void shell_commands_add(struct buffer *packed, const struct shell_command *command,
                        const struct buffer parts[SHELL_PARTS]);

/* Start with {packed}, and with `at` as another reader has it to go on from there. */
struct shell_reader {
    const struct buffer *packed;
    size_t at;
    struct shell_command command; /* its texts last as long as `packed`, and its lists until the next read */
    struct buffer lists;          /* fails if memory runs out, which ends the reading */
};

bool shell_reader_next(struct shell_reader *reader);
void shell_reader_free(struct shell_reader *reader);
