/* Lists, pipelines and redirections. Keywords are passed over, since only the commands between them matter. */
#include "policy/shell.h"

#include "base/text.h"
#include "policy/shell_words.h"

/* What the next words are. */
enum position { COMMAND, FUNCTION_NAME, LOOP_NAME, LOOP_HEAD, CASE_HEAD, CASE_PATTERN, CONDITION };

struct heredoc {
    struct shell_input *input;
    const char *delimiter;
    bool strips_tabs, expands;
};

struct list {
    enum position position;
    struct shell_command command;     /* the one being read */
    struct buffer parts[SHELL_PARTS]; /* its texts, each ended by a NUL */
    size_t braces, function_braces;
    size_t shell;
};

static void read_list(struct parser *parser, bool in_parentheses, const struct shell_command *outer);

static void list_free(struct list *list)
{
    for (size_t i = 0; i < SHELL_PARTS; i++)
        buffer_free(&list->parts[i]);
}

static bool has(const struct list *list, enum shell_part part)
{
    return list->parts[part].size > 0 || list->parts[part].failed;
}

static bool has_any(const struct list *list)
{
    return has(list, SHELL_WORDS) || has(list, SHELL_ASSIGNMENTS) || has(list, SHELL_OUTPUTS);
}

static const char *count_word(struct parser *parser, const struct buffer *text)
{
    parser->script->out_of_memory |= text->failed;
    bool fits = !text->failed && ++parser->script->words <= SHELL_MAX_WORDS;
    if (!fits)
        parser_give_up(parser);
    return fits ? buffer_text(text) : "";
}

static const char *keep(struct parser *parser, const char *text)
{
    const char *copy = arena_text(&parser->script->arena, text);
    parser->script->out_of_memory |= !copy;
    if (!copy)
        parser_give_up(parser);
    return copy ? copy : "";
}

static void add_text(struct list *list, enum shell_part part, const char *text)
{
    buffer_append(&list->parts[part], text, strlen(text) + 1);
}

static size_t listed(const struct parser *parser)
{
    return parser->script->command_count;
}

static void end_command(struct parser *parser, struct list *list, bool piped, bool forks)
{
    struct shell_command *command = &list->command;
    command->forks |= forks;
    command->shell = list->shell;
    bool is_empty = !has_any(list);
    if (!is_empty)
        shell_commands_add(&parser->script->commands, command, list->parts);
    parser->script->command_count += !is_empty;
    for (size_t i = 0; i < SHELL_PARTS; i++)
        buffer_truncate(&list->parts[i], 0);
    /* A pipeline may go on after a line's end. */
    piped |= is_empty && command->forks && !forks;
    *command = (struct shell_command){.function = command->function,
                                      .first_upstream = piped ? command->first_upstream : listed(parser),
                                      .first_inner = listed(parser),
                                      .forks = piped};
    if (list->position == LOOP_HEAD || list->position == LOOP_NAME)
        list->position = COMMAND;
}

static void read_heredoc(struct parser *parser, const struct heredoc *heredoc)
{
    AUTO(buffer_free) struct buffer body = {0};
    AUTO(buffer_free) struct buffer expanded = {0};
    size_t delimiter_length = strlen(heredoc->delimiter);
    heredoc->input->line = parser->line;
    for (bool ended = false; *parser->at && !ended;) {
        parser->at += heredoc->strips_tabs ? strspn(parser->at, "\t") : 0;
        size_t length = strcspn(parser->at, "\n");
        ended = length == delimiter_length && strncmp(parser->at, heredoc->delimiter, length) == 0;
        buffer_append(&body, parser->at, ended ? 0 : length + (parser->at[length] == '\n'));
        parser->at += length;
        parser_take(parser);
    }
    struct parser inner = {buffer_text(&body), heredoc->input->line, parser->depth, parser->script, parser->read, {0}};
    if (heredoc->expands && parser_may_copy(parser->script, body.size))
        parser_read_expanding(&inner, '\0', &expanded);
    buffer_free(&inner.heredocs);
    expanded.failed |= body.failed;
    heredoc->input->text = keep(parser, count_word(parser, heredoc->expands ? &expanded : &body));
}

static void read_heredocs(struct parser *parser)
{
    for (size_t i = 0; i < BUFFER_COUNT(&parser->heredocs, struct heredoc); i++)
        read_heredoc(parser, &BUFFER_ITEMS(&parser->heredocs, struct heredoc)[i]);
    parser->script->out_of_memory |= parser->heredocs.failed;
    buffer_truncate(&parser->heredocs, 0);
}

/* Gives whether it was quoted. One with a "$" is far more often a shift in an array's index. */
static bool read_delimiter(struct parser *parser, struct buffer *word)
{
    const char *start = parser->at;
    parser_read_word(parser, word);
    if (strpbrk(buffer_text(word), SHELL_UNKNOWN SHELL_HOME))
        parser_fault(parser);
    return word->size != (size_t)(parser->at - start);
}

static bool read_redirection(struct parser *parser, struct list *list)
{
    static const char *const operators[] = {"<<<", "<<-", "<<", "&>>", "&>", ">>", ">|", ">&", "<&", "<>", ">", "<"};
    const char *start = parser->at + strspn(parser->at, "0123456789");
    size_t kind = 0;
    while (kind < COUNT(operators) && !text_starts_with(start, operators[kind]))
        kind++;
    if (kind == COUNT(operators) || (*start != '&' && start[1] == '('))
        return false;
    parser->at = start + strlen(operators[kind]);
    parser->at += strspn(parser->at, " \t");
    AUTO(buffer_free) struct buffer word = {0};
    bool is_heredoc = kind == 1 || kind == 2;
    bool quoted = (is_heredoc ? read_delimiter : parser_read_word)(parser, &word);
    const char *target = count_word(parser, &word);
    struct shell_input *input = kind <= 2 ? arena_alloc(&parser->script->arena, sizeof *input) : NULL;
    if (input) {
        target = keep(parser, target);
        *input = (struct shell_input){is_heredoc ? "" : target, parser->line};
        list->command.input = input;
    } else if (kind <= 2) {
        parser->script->out_of_memory = true;
        parser_give_up(parser);
    } else if (strchr(operators[kind], '>')) {
        add_text(list, SHELL_OUTPUTS, target);
    }
    if (input && is_heredoc)
        buffer_append(&parser->heredocs, &(struct heredoc){input, target, kind == 1, !quoted}, sizeof(struct heredoc));
    return true;
}

static void begin_function(struct list *list, const char *name)
{
    list->command.function = name;
    list->function_braces = list->braces;
    list->position = COMMAND;
}

static bool read_keyword(struct list *list, const char *word)
{
    static const struct {
        const char *word;
        enum position next;
    } keywords[] = {
        {"if", COMMAND},
        {"then", COMMAND},
        {"elif", COMMAND},
        {"else", COMMAND},
        {"fi", COMMAND},
        {"while", COMMAND},
        {"until", COMMAND},
        {"do", COMMAND},
        {"done", COMMAND},
        {"esac", COMMAND},
        {"!", COMMAND},
        {"{", COMMAND},
        {"}", COMMAND},
        {"for", LOOP_NAME},
        {"select", LOOP_NAME},
        {"case", CASE_HEAD},
        {"function", FUNCTION_NAME},
    };
    list->braces += text_equal(word, "{");
    if (text_equal(word, "}") && list->braces > 0 && --list->braces == list->function_braces)
        list->command.function = NULL;
    for (size_t i = 0; i < COUNT(keywords); i++) {
        if (text_equal(word, keywords[i].word)) {
            list->position = keywords[i].next;
            return true;
        }
    }
    return false;
}

static void add_command_word(struct list *list, const char *word, const char *bare, const char *written)
{
    bool is_first = !has(list, SHELL_WORDS);
    if (is_first && !has(list, SHELL_ASSIGNMENTS) && read_keyword(list, bare))
        return;
    size_t name_length = strspn(written, NAME_LETTERS);
    bool assigns = is_first && name_length > 0 &&
                   (written[name_length] == '=' || text_starts_with(written + name_length, "+=") ||
                    (written[name_length] == '[' && strstr(word, "]=")));
    add_text(list, assigns ? SHELL_ASSIGNMENTS : SHELL_WORDS, word);
    if (is_first && text_equal(bare, "[["))
        list->position = CONDITION;
}

static void read_next_word(struct parser *parser, struct list *list)
{
    AUTO(buffer_free) struct buffer text = {0};
    const char *written = parser->at;
    bool quoted = parser_read_word(parser, &text);
    const char *word = count_word(parser, &text);
    const char *bare = quoted ? "" : word;
    const char *const closers[] = {[LOOP_HEAD] = "", [CASE_HEAD] = "in", [CASE_PATTERN] = "esac", [CONDITION] = "]]"};
    if (list->position == COMMAND) {
        add_command_word(list, word, bare, written);
    } else if (list->position == FUNCTION_NAME) {
        begin_function(list, keep(parser, word));
    } else if (list->position == LOOP_NAME && !has(list, SHELL_ASSIGNMENTS) && !text_equal(bare, "do")) {
        add_text(list, SHELL_ASSIGNMENTS, word);
    } else if (list->position == LOOP_NAME) {
        list->position = text_equal(bare, "do") ? COMMAND : LOOP_HEAD;
        if (list->position == COMMAND)
            end_command(parser, list, false, false);
    } else if (*bare && text_equal(bare, closers[list->position])) {
        list->position = list->position == CASE_HEAD ? CASE_PATTERN : COMMAND;
    }
}

static void read_parenthesis(struct parser *parser, struct list *list)
{
    size_t blanks = strspn(parser->at, " \t");
    if (parser->at[blanks] == ')') {
        parser->at += blanks + 1;
        if (has(list, SHELL_WORDS))
            begin_function(list, keep(parser, buffer_text(&list->parts[SHELL_WORDS])));
        buffer_truncate(&list->parts[SHELL_WORDS], 0);
    } else if (*parser->at == '(' && (list->position == LOOP_NAME || parser_at_arithmetic(parser->at + 1))) {
        /* It counts as a command, since a shell that lacks it takes it for two subshells. */
        parser_skip_parentheses(parser);
        parser->script->words++;
        if (list->position == COMMAND)
            add_text(list, SHELL_WORDS, "((");
    } else {
        read_list(parser, true, &list->command);
        list->command.first_inner = listed(parser);
        if (list->braces == list->function_braces)
            list->command.function = NULL;
    }
}

static bool read_separator(struct parser *parser, struct list *list)
{
    bool in_data = list->position == CASE_HEAD || list->position == CASE_PATTERN || list->position == CONDITION;
    if (parser_accept(parser, "\n")) {
        if (!in_data)
            end_command(parser, list, false, false);
        read_heredocs(parser);
    } else if (in_data && *parser->at != ';') {
        if (!strchr("&|()<>", *parser->at) || (strchr("<>", *parser->at) && parser->at[1] == '('))
            return false;
        if (parser_take(parser) == ')' && list->position == CASE_PATTERN)
            list->position = COMMAND;
    } else if (parser_accept(parser, ";;&") || parser_accept(parser, ";;") || parser_accept(parser, ";&")) {
        end_command(parser, list, false, false);
        list->position = CASE_PATTERN;
    } else if (parser_accept(parser, ";") || parser_accept(parser, "&&") || parser_accept(parser, "||")) {
        list->command.forks &= has(list, SHELL_WORDS);
        end_command(parser, list, false, false);
        list->position = COMMAND;
    } else if (parser_accept(parser, "|&") || parser_accept(parser, "|")) {
        end_command(parser, list, true, true);
    } else if (!text_starts_with(parser->at, "&>") && parser_accept(parser, "&")) {
        end_command(parser, list, false, true);
    } else if (parser_accept(parser, "(")) {
        read_parenthesis(parser, list);
    } else {
        return false;
    }
    return true;
}

/* A subshell goes on from `outer`, which is NULL for a substitution or a whole script. */
static void read_list(struct parser *parser, bool in_parentheses, const struct shell_command *outer)
{
    if (!parser_enter(parser))
        return;
    AUTO(list_free) struct list list = {.function_braces = SIZE_MAX, .shell = parser->script->shells++};
    list.command.first_inner = listed(parser);
    list.command.first_upstream = outer ? outer->first_upstream : listed(parser);
    list.command.function = outer ? outer->function : NULL;
    while (*(parser->at += strspn(parser->at, " \t"))) {
        if (!has_any(&list))
            list.command.line = parser->line;
        if (parser->script->words > SHELL_MAX_WORDS)
            parser_give_up(parser);
        else if (*parser->at == '#')
            parser->at += strcspn(parser->at, "\n");
        else if (parser_accept(parser, "\\\n") || read_separator(parser, &list) || read_redirection(parser, &list))
            continue;
        else if (*parser->at == ')')
            break;
        else
            read_next_word(parser, &list);
    }
    end_command(parser, &list, false, false);
    if (parser_take(parser) != (in_parentheses ? ')' : '\0') || list.position != COMMAND)
        parser_fault(parser);
    parser->depth--;
}

static void read_substitution(struct parser *parser)
{
    /* The bodies of the outer line's here-documents do not start inside it. */
    struct buffer outer = parser->heredocs;
    parser->heredocs = (struct buffer){0};
    read_list(parser, true, NULL);
    buffer_free(&parser->heredocs);
    parser->heredocs = outer;
}

static void read_script(const struct parser *outer, const char *code, size_t line)
{
    struct parser parser = {code, line, outer->depth, outer->script, outer->read, {0}};
    if (parser_may_copy(parser.script, strlen(code)))
        read_list(&parser, false, NULL);
    buffer_free(&parser.heredocs);
}

void shell_split(const char *code, struct shell_script *script)
{
    script->most_copied = 3 * strlen(code) + (1 << 20);
    static const struct command_readers readers = {read_substitution, read_script};
    read_script(&(struct parser){.script = script, .read = &readers}, code, 1);
    script->out_of_memory |= script->commands.failed;
}

void shell_script_free(struct shell_script *script)
{
    arena_free(&script->arena);
    buffer_free(&script->commands);
}
