/* Splits a shell script into its simple commands, without running or expanding anything. */
#pragma once

#include "base/buffer.h"
#include "config/config.h"

/* In a word, these stand for what is known only at run time, and for the home folder. */
#define SHELL_UNKNOWN "\1"
#define SHELL_HOME "\2"
#define SHELL_OUTPUT SHELL_UNKNOWN "\3" /* where that is a command's output */

enum { SHELL_MAX_DEPTH = 32, SHELL_MAX_WORDS = 500000 };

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

/* Start with a zeroed one. Commands before a fault are still listed, as a shell would run them. */
struct shell_script {
    struct arena arena;
    struct buffer commands; /* of struct shell_command */
    size_t words, shells;
    size_t copied, most_copied; /* bytes of nested here-documents and backquotes */
    size_t fault_line;          /* of the first syntax error, or 0 */
    bool past_limits;           /* or out of memory */
};

void shell_split(const char *code, struct shell_script *script);
void shell_script_free(struct shell_script *script);
