#include "policy/shell_words.h"

#include "base/text.h"

static bool read_expansion(struct parser *parser, bool in_quotes, struct buffer *word);

static void take_into(struct parser *parser, struct buffer *word)
{
    char taken = parser_take(parser);
    buffer_append(word, &taken, taken != '\0');
}

static void expect(struct parser *parser, char closer)
{
    if (parser_take(parser) != closer)
        parser_fault(parser);
}

static void read_single_quoted(struct parser *parser, struct buffer *word)
{
    while (*parser->at && *parser->at != '\'')
        take_into(parser, word);
    expect(parser, '\'');
}

static void read_ansi_quoted(struct parser *parser, struct buffer *word)
{
    while (*parser->at && *parser->at != '\'') {
        if (!parser_accept(parser, "\\")) {
            take_into(parser, word);
            continue;
        }
        char escaped = parser_take(parser);
        buffer_append_text(word, escaped == 'n' ? "\n" : escaped == 't' ? "\t" : escaped == '\'' ? "'" : SHELL_UNKNOWN);
    }
    expect(parser, '\'');
}

void parser_read_expanding(struct parser *parser, char closer, struct buffer *word)
{
    while (*parser->at && *parser->at != closer) {
        if (parser_accept(parser, "\\\n") || read_expansion(parser, true, word))
            continue;
        parser->at +=
            parser->at[0] == '\\' && parser->at[1] && (parser->at[1] == closer || strchr("$`\\", parser->at[1]));
        take_into(parser, word);
    }
    expect(parser, closer);
}

/* Takes an escape, a quoted text or an expansion, if one is next. */
static bool read_special(struct parser *parser, struct buffer *word)
{
    if (parser_accept(parser, "\\\n"))
        return true;
    if (parser_accept(parser, "\\"))
        take_into(parser, word);
    else if (parser_accept(parser, "'"))
        read_single_quoted(parser, word);
    else if (parser_accept(parser, "$'"))
        read_ansi_quoted(parser, word);
    else if (parser_accept(parser, "\"") || parser_accept(parser, "$\""))
        parser_read_expanding(parser, '"', word);
    else
        return read_expansion(parser, false, word);
    return true;
}

static void skip_braces(struct parser *parser, bool in_quotes)
{
    AUTO(buffer_free) struct buffer dropped = {0};
    if (!parser_enter(parser))
        return;
    /* Between double quotes, a single one does not keep a substitution from running. */
    while (*parser->at && *parser->at != '}')
        if ((in_quotes && *parser->at == '\'') || !read_special(parser, &dropped))
            parser_take(parser);
    expect(parser, '}');
    parser->depth--;
}

void parser_skip_parentheses(struct parser *parser)
{
    AUTO(buffer_free) struct buffer dropped = {0};
    if (!parser_enter(parser))
        return;
    while (*parser->at && *parser->at != ')') {
        if (*parser->at == '#' && strchr(" \t\n(", parser->at[-1]))
            parser->at += strcspn(parser->at, "\n");
        else if (parser_accept(parser, "<(") || parser_accept(parser, ">("))
            parser->read->substitution(parser);
        else if (!read_special(parser, &dropped) && parser_take(parser) == '(')
            parser_skip_parentheses(parser);
    }
    expect(parser, ')');
    parser->depth--;
}

bool parser_at_arithmetic(const char *text)
{
    enum { LONGEST = 1024 };
    for (int open = 1, i = 0; i < LONGEST && text[i] && text[i] != ';' && open < SHELL_MAX_DEPTH; i++) {
        open += (text[i] == '(') - (text[i] == ')');
        if (open == 0)
            return text[i + 1] == ')';
    }
    return false;
}

static void read_backquoted(struct parser *parser, bool in_quotes)
{
    AUTO(buffer_free) struct buffer code = {0};
    size_t line = parser->line;
    while (*parser->at && *parser->at != '`') {
        parser->at += parser->at[0] == '\\' && parser->at[1] && strchr(in_quotes ? "$`\\\"" : "$`\\", parser->at[1]);
        take_into(parser, &code);
    }
    expect(parser, '`');
    parser->script->out_of_memory |= code.failed;
    parser->read->script(parser, buffer_text(&code), line);
}

static bool read_expansion(struct parser *parser, bool in_quotes, struct buffer *word)
{
    const char *name = parser->at + 1;
    bool is_home = false;
    bool is_output = *parser->at == '`' || text_starts_with(parser->at, "$(");
    if (parser_accept(parser, "`")) {
        read_backquoted(parser, in_quotes);
    } else if (parser_accept(parser, "$(")) {
        if (*parser->at == '(' && parser_at_arithmetic(parser->at + 1))
            parser_skip_parentheses(parser);
        else
            parser->read->substitution(parser);
    } else if (parser_accept(parser, "${")) {
        is_home = text_starts_with(parser->at, "HOME}") || text_starts_with(parser->at, "HOME:?");
        skip_braces(parser, in_quotes);
    } else if (*parser->at == '$' && *name && strchr(NAME_LETTERS "@*#?$!-", *name)) {
        size_t length = strspn(name, NAME_LETTERS);
        is_home = length == 4 && text_starts_with(name, "HOME");
        parser->at = name + (length ? length : 1);
    } else {
        return false;
    }
    buffer_append_text(word, is_home ? SHELL_HOME : is_output ? SHELL_OUTPUT : SHELL_UNKNOWN);
    return true;
}

bool parser_read_word(struct parser *parser, struct buffer *word)
{
    bool quoted = false;
    if (parser->at[0] == '~' && strchr("/ \t\n;&|)", parser->at[1]) && parser_accept(parser, "~"))
        buffer_append_text(word, SHELL_HOME);
    for (;;) {
        if (parser_accept(parser, "\\\n"))
            continue;
        if (parser_accept(parser, "<(") || parser_accept(parser, ">(")) {
            parser->read->substitution(parser);
            buffer_append_text(word, SHELL_OUTPUT);
        } else if (word->size && strchr("=@?*+", word->data[word->size - 1]) && parser_accept(parser, "(")) {
            /* An array, or an extended pattern. */
            parser_skip_parentheses(parser);
            buffer_append_text(word, SHELL_UNKNOWN);
        } else if (strchr(" \t\n;&|()<>", *parser->at)) {
            return quoted;
        } else if (read_special(parser, word)) {
            quoted = true;
        } else {
            take_into(parser, word);
        }
    }
}
