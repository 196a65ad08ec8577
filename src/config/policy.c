/* A profile's policy. */
#include "base/text.h"
#include "config/schema.h"

#include <strings.h>

static const char *const actions[] = {[ACTION_DENY] = "deny", [ACTION_WARN] = "warn", [ACTION_OFF] = "off", NULL};

#define RULE(rule, name) [rule] = {name, read_choice, (rule) * sizeof(int), .detail = actions}

static const struct field rule_fields[] = {
    RULE(RULE_LANGUAGE, "language"),
    RULE(RULE_REMOVE_ROOT, "remove_root"),
    RULE(RULE_FORK_BOMB, "fork_bomb"),
    RULE(RULE_DISK_WRITE, "disk_write"),
    RULE(RULE_DOWNLOAD_TO_SHELL, "download_to_shell"),
    RULE(RULE_DUNDER_EVAL, "dunder_eval"),
    RULE(RULE_DYNAMIC_IMPORT, "dynamic_import"),
    RULE(RULE_BANNED_IMPORTS, "banned_imports"),
    RULE(RULE_ALLOWED_IMPORTS, "allowed_imports"),
    RULE(RULE_BANNED_CALLS, "banned_calls"),
    RULE(RULE_ALLOWED_COMMANDS, "allowed_commands"),
    RULE(RULE_UNCHECKED, "unchecked"),
    [RULES] = {0},
};

const char *rule_name(enum rule rule)
{
    return rule_fields[rule].name;
}

/* Adds to what the profile inherited, so that banning one more name lifts no other ban. */
static int read_bans(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    struct texts *bans = target;
    struct texts more = {0};
    TRY(read_texts(reader, node, field, &more));
    if (!(bans->items = arena_extend(&reader->config->arena, bans->items, bans->count, more.count, sizeof(char *))))
        return fail_memory(reader->error);
    for (size_t i = 0; i < more.count; i++)
        bans->items[bans->count++] = more.items[i];
    return 0;
}

static void *allocate_in(size_t size, void *arena)
{
    return arena_alloc(arena, size);
}

static void free_nothing(void *bytes, void *arena)
{
    (void)bytes, (void)arena;
}

int read_expression(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    const char *text = NULL;
    TRY(node_text(reader, node, field->name, &text));
    if (strchr(text, '\b'))
        return reader_fail(reader, node,
                           "pattern: between double quotes, YAML takes \\b for a backspace; use single quotes");
    /* A block scalar ends in a line break that nobody meant. */
    bool is_block =
        node->data.scalar.style == YAML_LITERAL_SCALAR_STYLE || node->data.scalar.style == YAML_FOLDED_SCALAR_STYLE;
    size_t length = strlen(text);
    while (is_block && length > 0 && text[length - 1] == '\n')
        length--;
    pcre2_general_context *memory = pcre2_general_context_create(allocate_in, free_nothing, &reader->config->arena);
    pcre2_compile_context *context = memory ? pcre2_compile_context_create(memory) : NULL;
    if (!context)
        return fail_memory(reader->error);
    int failure = 0;
    size_t offset = 0;
    /* The callouts let a match be stopped on time. */
    pcre2_code *compiled = pcre2_compile((PCRE2_SPTR)text, length, PCRE2_UTF | PCRE2_MULTILINE | PCRE2_AUTO_CALLOUT,
                                         &failure, &offset, context);
    if (!compiled) {
        PCRE2_UCHAR reason[160];
        pcre2_get_error_message(failure, reason, sizeof reason);
        return reader_fail(reader, node, "pattern: %s, at character %zu", (const char *)reason, offset + 1);
    }
    *(pcre2_code **)target = compiled;
    return 0;
}

static const struct field pattern_fields[] = {
    {"pattern", read_expression, IN(pattern, compiled)},
    {"message", read_text, IN(pattern, message)},
    {"comments", read_bool, IN(pattern, sees_comments)},
    {"action", read_choice, IN(pattern, action), .detail = actions},
    {"languages", read_language_names, IN(pattern, languages)},
    {0},
};

static int read_pattern(struct reader *reader, const yaml_node_t *key, const char *name, const yaml_node_t *value,
                        void *context)
{
    struct policy *policy = context;
    for (enum rule rule = 0; rule < RULES; rule++)
        if (strcasecmp(rule_name(rule), name) == 0)
            return reader_fail(reader, key, "'%s' is a built-in rule; give the pattern another name", name);
    struct pattern *pattern = policy->patterns;
    while (pattern < policy->patterns + policy->pattern_count && strcasecmp(pattern->name, name) != 0)
        pattern++;
    if (pattern == policy->patterns + policy->pattern_count) {
        TRY(read_text(reader, key, &(struct field){.name = "patterns", .detail = &name_rule}, &pattern->name));
        pattern->message = "This line matches a pattern of the operator's; do without what it holds.";
        policy->pattern_count++;
    }
    TRY(read_mapping(reader, value, &(struct field){.name = name, .detail = pattern_fields}, pattern));
    return pattern->compiled ? 0 : reader_fail(reader, key, "'%s' needs {pattern: ...}", name);
}

static int read_patterns(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    struct policy *policy = target;
    if (node->type == YAML_SEQUENCE_NODE)
        return reader_fail(reader, node, "patterns is not a list; give each a name, as in 'no-urls: {pattern: ...}'");
    policy->patterns = arena_extend(&reader->config->arena, policy->patterns, policy->pattern_count,
                                    node_pair_count(node), sizeof(struct pattern));
    return policy->patterns ? read_pairs(reader, node, field->name, read_pattern, policy) : fail_memory(reader->error);
}

static bool is_one_word(const char *text)
{
    return *text && !strpbrk(text, " \t\n");
}

static const struct text_rule command_rule = {is_one_word, "one command's name, such as ls"};
static const struct text_rule variable_rule = {is_one_word, "one variable's name, such as TZ"};

const struct field policy_fields[] = {
    {"rules", read_mapping, IN(policy, actions), .detail = rule_fields},
    {"banned_imports", read_bans, IN(policy, banned_imports), .detail = &module_rule},
    {"allowed_imports", read_texts, IN(policy, allowed_imports), .detail = &module_rule},
    {"banned_calls", read_bans, IN(policy, banned_calls), .detail = &module_rule},
    {"allowed_commands", read_texts, IN(policy, allowed_commands), .detail = &command_rule},
    {"allowed_env", read_texts, IN(policy, allowed_env), .detail = &variable_rule},
    {"processes", read_choice, IN(policy, processes), .detail = permissions},
    {"patterns", .read = read_patterns},
    {"languages", read_misplaced, .detail = "it belongs in the profile itself, beside policy"},
    {"allowed_languages", read_misplaced, .detail = "write 'languages' in the profile itself, beside policy"},
    {0},
};

static int refuse_empty_list(struct reader *reader, const yaml_node_t *key, const char *name, const yaml_node_t *value,
                             void *unused)
{
    (void)unused;
    if (text_starts_with(name, "allowed_") && node_is_null(value))
        return reader_fail(reader, key, "%s with no value could mean all or none; write [] for none, or remove the key",
                           name);
    return 0;
}

int read_policy(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    TRY(read_mapping(reader, node, field, target));
    return read_pairs(reader, node, field->name, refuse_empty_list, NULL);
}
