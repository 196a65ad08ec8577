#include "policy/shell_parser.h"

#include "base/text.h"

bool parser_accept(struct parser *parser, const char *text)
{
    if (*parser->at != *text || !text_starts_with(parser->at, text))
        return false;
    while (*text++)
        parser_take(parser);
    return true;
}

void parser_fault(struct parser *parser)
{
    if (!parser->script->fault_line)
        parser->script->fault_line = parser->line;
    parser->at += strlen(parser->at);
}

void parser_give_up(struct parser *parser)
{
    parser->script->past_limits = true;
    parser_fault(parser);
}

bool parser_enter(struct parser *parser)
{
    if (parser->depth >= SHELL_MAX_DEPTH) {
        parser_give_up(parser);
        return false;
    }
    parser->depth++;
    return true;
}

bool parser_may_copy(struct shell_script *script, size_t size)
{
    script->past_limits |= (script->copied += size) > script->most_copied;
    return !script->past_limits;
}
