/* What the two halves of the shell splitter share: shell_words.c reads words, and shell.c commands. */
#pragma once

#include "policy/shell_script.h"

struct parser;

/* Commands hold words, and a word can hold commands. The reader of words gets back to them through these. */
struct command_readers {
    /* Commands up to and with the closing parenthesis. */
    void (*substitution)(struct parser *parser);
    /* The same for text that was cut out of the script. */
    void (*script)(const struct parser *outer, const char *code, size_t line);
};

struct parser {
    const char *at;
    size_t line;
    int depth;
    struct shell_script *script;
    const struct command_readers *read;
    struct buffer heredocs; /* those whose bodies follow this line */
};

/* Takes one character, or gives NUL at the end. */
static inline char parser_take(struct parser *parser)
{
    char taken = *parser->at;
    parser->at += taken != '\0';
    parser->line += taken == '\n';
    return taken;
}

bool parser_accept(struct parser *parser, const char *text);
/* Both end the parse. */
void parser_fault(struct parser *parser);
void parser_give_up(struct parser *parser);
/* Counts one level of nesting, for the caller to take off again. False past the limit. */
bool parser_enter(struct parser *parser);

/* Each level of nesting holds a copy of its text. False once they add up to too much. */
bool parser_may_copy(struct shell_script *script, size_t size);
