/* A scanner of tokens, which knows just enough of the grammar to see where a function ends. */
#include "blocks/javascript.h"

#include "base/cleanup.h"
#include "base/text.h"

#include <ctype.h>

#define BLANKS " \t\n\v\f"

/* After these an expression may start, so that a slash opens a regular expression. */
#define OPERATOR_WORDS \
    " async await case default delete do else extends function in instanceof new of return throw typeof void yield "
#define CONDITION_WORDS " for if while with "

enum token_kind { TOKEN_MARK, TOKEN_WORD, TOKEN_VALUE };

struct token {
    enum token_kind kind; /* a property's name counts as a value */
    const char *text;
    size_t length;
    bool starts_line;
    bool ends_expression;
};

/* How far the scanner is into a function that began inside the same brackets. */
enum function_part { FUNCTION_NONE, FUNCTION_HEAD, FUNCTION_EXPRESSION };

/* What holds inside one pair of brackets. */
struct level {
    unsigned char function_part;
    bool in_function;  /* the brackets themselves lie in a function */
    bool in_template;  /* they are a template's ${} */
    bool is_condition; /* a statement follows them */
};

struct scanner {
    const char *at;
    struct token last;
    struct level level;
    struct buffer outer; /* of struct level */
};

static bool is(struct token token, const char *text)
{
    return token.kind != TOKEN_VALUE && token.length == strlen(text) && memcmp(token.text, text, token.length) == 0;
}

static bool is_among(struct token token, const char *words)
{
    char spaced[16];
    if (token.kind != TOKEN_WORD || token.length > sizeof spaced - 3)
        return false;
    snprintf(spaced, sizeof spaced, " %.*s ", (int)token.length, token.text);
    return strstr(words, spaced);
}

static const char *skip_blanks_and_comments(const char *at)
{
    for (;;) {
        at += strspn(at, BLANKS);
        const char *comment_end = text_starts_with(at, "/*") ? strstr(at + 2, "*/") : NULL;
        if (text_starts_with(at, "//") || text_starts_with(at, "#!"))
            at += strcspn(at, "\n");
        else if (text_starts_with(at, "/*"))
            at = comment_end ? comment_end + 2 : at + strlen(at);
        else
            return at;
    }
}

/* From after the opening mark of a string or a regular expression. One that is left open ends with its line. */
static const char *skip_quoted(const char *at, char mark)
{
    for (bool in_class = false; *at && *at != '\n' && (*at != mark || in_class); at++) {
        if (*at == '\\' && at[1])
            at++;
        else if (mark == '/' && (*at == '[' || *at == ']'))
            in_class = *at == '[';
    }
    return at + (*at == mark);
}

static void enter(struct scanner *scanner, struct level inner)
{
    inner.in_function = scanner->level.in_function || scanner->level.function_part != FUNCTION_NONE;
    buffer_append(&scanner->outer, &scanner->level, sizeof scanner->level);
    scanner->level = inner;
}

/* Gives the level that has ended. */
static struct level leave(struct scanner *scanner)
{
    struct level ended = scanner->level;
    size_t depth = BUFFER_COUNT(&scanner->outer, struct level);
    if (depth > 0) {
        scanner->level = BUFFER_ITEMS(&scanner->outer, struct level)[depth - 1];
        buffer_truncate(&scanner->outer, (depth - 1) * sizeof ended);
    }
    return ended;
}

/* A piece of a template ends with a backtick or with "${". */
static const char *skip_template_piece(const char *at)
{
    while (*at && *at != '`' && !(at[0] == '$' && at[1] == '{'))
        at += *at == '\\' && at[1] ? 2 : 1;
    return at + (*at == '$' ? 2 : *at == '`');
}

static bool is_word_byte(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || byte == '$' || byte == '#' || (unsigned char)byte >= 0x80;
}

static struct token next_token(struct scanner *scanner)
{
    const char *start = skip_blanks_and_comments(scanner->at);
    const char *end = start + (*start != '\0');
    struct token token = {TOKEN_VALUE, start, .starts_line = memchr(scanner->at, '\n', (size_t)(start - scanner->at))};
    if (is_word_byte(*start)) {
        while (is_word_byte(*end) || (isdigit((unsigned char)*start) && *end == '.'))
            end++;
        token.kind = is(scanner->last, ".") ? TOKEN_VALUE : TOKEN_WORD;
    } else if (*start == '"' || *start == '\'' || (*start == '/' && !scanner->last.ends_expression)) {
        end = skip_quoted(end, *start);
    } else if (*start == '`' || (*start == '}' && scanner->level.in_template)) {
        end = skip_template_piece(end);
    } else {
        token.kind = TOKEN_MARK;
        if (text_starts_with(start, "..."))
            end += 2;
        else if (text_starts_with(start, "=>") || text_starts_with(start, "++") || text_starts_with(start, "--"))
            end++;
    }
    token.length = (size_t)(end - start);
    token.ends_expression = token.kind == TOKEN_MARK ? is(token, "]") || is(token, "++") || is(token, "--")
                                                     : !is_among(token, OPERATOR_WORDS);
    scanner->at = end;
    return token;
}

static void follow_brackets(struct scanner *scanner, struct token *token)
{
    bool is_template_piece = token->kind == TOKEN_VALUE && (*token->text == '`' || *token->text == '}');
    if (is_template_piece && *token->text == '}')
        leave(scanner);
    if (is_template_piece && token->text[token->length - 1] == '{') {
        enter(scanner, (struct level){.in_template = true});
        token->ends_expression = false;
    } else if (is(*token, "(") || is(*token, "[")) {
        enter(scanner, (struct level){.is_condition = is_among(scanner->last, CONDITION_WORDS)});
    } else if (is(*token, "{")) {
        bool is_body = scanner->level.function_part == FUNCTION_HEAD;
        if (is_body)
            scanner->level.function_part = FUNCTION_NONE;
        enter(scanner, (struct level){0});
        scanner->level.in_function |= is_body;
    } else if (is(*token, ")") || is(*token, "]") || is(*token, "}")) {
        token->ends_expression = !leave(scanner).is_condition && !is(*token, "}");
    }
}

/* An arrow function with no braces lasts as long as its expression, which a line end may close. */
static void follow_function(struct scanner *scanner, struct token token, const char *next)
{
    unsigned char *part = &scanner->level.function_part;
    bool starts_statement = token.starts_line && (scanner->last.ends_expression || is(scanner->last, "}")) &&
                            token.kind == TOKEN_WORD && !is(token, "in") && !is(token, "instanceof");
    if (is(token, ";") || starts_statement || (*part == FUNCTION_EXPRESSION && is(token, ",")))
        *part = FUNCTION_NONE;
    if (*part == FUNCTION_EXPRESSION)
        return;
    if (is(token, "=>"))
        *part = *next == '{' ? FUNCTION_HEAD : FUNCTION_EXPRESSION;
    else if ((is(token, "async") || is(token, "function")) && (is_word_byte(*next) || strchr("(*['\"", *next)))
        *part = FUNCTION_HEAD;
}

static bool needs_module(const struct scanner *scanner, struct token token, const char *next)
{
    bool at_top = scanner->outer.size == 0;
    /* Followed by one of these, the word is the name of a key or a variable. */
    if (strchr(":=,;)}", *next))
        return false;
    if (is(token, "import"))
        return *next == '.' || (at_top && *next != '(');
    if (is(token, "export"))
        return at_top;
    return is(token, "await") && !scanner->level.in_function && scanner->level.function_part == FUNCTION_NONE;
}

int javascript_is_module(const char *code)
{
    struct scanner scanner = {.at = code, .last = {.text = ""}};
    bool is_module = false;
    while (!is_module && *scanner.at && !scanner.outer.failed) {
        struct token token = next_token(&scanner);
        const char *next = skip_blanks_and_comments(scanner.at);
        follow_function(&scanner, token, next);
        is_module = needs_module(&scanner, token, next);
        follow_brackets(&scanner, &token);
        scanner.last = token;
    }
    bool failed = scanner.outer.failed;
    buffer_free(&scanner.outer);
    return failed ? -1 : is_module;
}
