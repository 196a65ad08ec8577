/* Quoting and expansions. */
#pragma once

#include "policy/shell_parser.h"

/* Gives whether any of it was quoted. */
bool parser_read_word(struct parser *parser, struct buffer *word);
/* Text in which only $, ` and \ are special, up to and with `closer`, which may be NUL. */
void parser_read_expanding(struct parser *parser, char closer, struct buffer *word);
/* From after an opening parenthesis up to and with its partner, as data. */
void parser_skip_parentheses(struct parser *parser);
/* Whether the text after "((" ends in "))", and so is arithmetic and not two subshells. */
bool parser_at_arithmetic(const char *text);
