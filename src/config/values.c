/* The field readers for single values and lists of them. */
#include "base/environment.h"
#include "base/text.h"
#include "base/units.h"
#include "config/reader.h"

#include <strings.h>

struct quantity_kind {
    bool (*parse)(const char *text, int64_t *value);
    struct quantity (*show)(int64_t value);
    const char *expected;
};

int read_nothing(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    (void)reader, (void)node, (void)field, (void)target;
    return 0;
}

int read_text(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    const struct text_rule *rule = field->detail;
    const char *text = NULL;
    TRY(node_text(reader, node, field->name, &text));
    if (rule ? !rule->holds(text) : !*text)
        return reader_fail(reader, node, "%s: '%.200s' is not %s", field->name, text,
                           rule ? rule->expected : "a value");
    const char *copy = arena_text(&reader->config->arena, text);
    if (!copy)
        return fail_memory(reader->error);
    *(const char **)target = copy;
    return 0;
}

int read_host_path(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    const char **path = target;
    AUTO(buffer_free) struct buffer whole = {0};
    TRY(read_text(reader, node, field, path));
    if (!text_starts_with(*path, "~/"))
        return 0;
    if (!user_folder("", *path + 2, &whole))
        return reader_fail(reader, node, "%s: this user has no home folder for '~'", field->name);
    *path = whole.failed ? NULL : arena_text(&reader->config->arena, whole.data);
    return *path ? 0 : fail_memory(reader->error);
}

int read_texts(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    struct texts texts = {.count = node_item_count(node)};
    if (!(texts.items = arena_alloc(&reader->config->arena, texts.count * sizeof *texts.items)))
        return fail_memory(reader->error);
    for (size_t i = 0; i < texts.count; i++)
        TRY(read_text(reader, node_item(reader, node, i), field, &texts.items[i]));
    *(struct texts *)target = texts;
    return 0;
}

int read_command(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    const struct texts *command = target;
    TRY(read_texts(reader, node, field, target));
    if (node->type == YAML_SCALAR_NODE && strchr(command->items[0], ' '))
        return reader_fail(reader, node, "%s: no shell reads this; write a list of words, such as [program, --flag]",
                           field->name);
    return 0;
}

int read_choice(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    const char *const *names = field->detail;
    const char *text = NULL;
    TRY(node_text(reader, node, field->name, &text));
    AUTO(buffer_free) struct buffer valid = {0};
    for (int i = 0; names[i]; i++) {
        if (strcasecmp(names[i], text) == 0) {
            *(int *)target = i;
            return 0;
        }
        buffer_append_listed(&valid, names[i]);
    }
    return reader_fail(reader, node, "%s: '%.80s' is not one of %s", field->name, text, buffer_text(&valid));
}

int read_choices(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    unsigned bits = 0;
    for (size_t i = 0; i < node_item_count(node); i++) {
        int choice = 0;
        TRY(read_choice(reader, node_item(reader, node, i), field, &choice));
        bits |= 1U << choice;
    }
    *(unsigned *)target = bits;
    return 0;
}

int read_bool(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    static const char *const yes_then_no[] = {"true", "false", "yes", "no", "on", "off", NULL};
    int choice = 0;
    TRY(read_choice(reader, node, &(struct field){.name = field->name, .detail = yes_then_no}, &choice));
    *(bool *)target = choice % 2 == 0;
    return 0;
}

static int read_quantity(struct reader *reader, const yaml_node_t *node, const struct field *field,
                         struct quantity_kind kind, int64_t *target)
{
    const char *text = NULL;
    int64_t value = 0;
    TRY(node_text(reader, node, field->name, &text));
    bool none = field->min == 0 && strcasecmp(text, "none") == 0;
    if (!none && !kind.parse(text, &value))
        return reader_fail(reader, node, "%s: '%.80s' is not %s", field->name, text, kind.expected);
    if (!none && field->min == 0 && value == 0)
        return reader_fail(reader, node, "%s: 0 could mean nothing or no limit; write 'none' for no limit",
                           field->name);
    if (value < field->min || value > field->max)
        return reader_fail(reader, node, "%s: '%.80s' means %s, but it must be at %s %s", field->name, text,
                           kind.show(value).text, value < field->min ? "least" : "most",
                           kind.show(value < field->min ? field->min : field->max).text);
    *target = value;
    return 0;
}

int read_size(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    return read_quantity(reader, node, field,
                         (struct quantity_kind){parse_size, show_size, "a size, such as 512m or 2GiB"}, target);
}

int read_duration(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    return read_quantity(reader, node, field,
                         (struct quantity_kind){parse_duration, show_duration, "a time, such as 30, 30s or 2m"},
                         target);
}

int read_cpus(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    return read_quantity(reader, node, field,
                         (struct quantity_kind){parse_cpus, show_cpus, "a number of CPUs, such as 2 or 0.5"}, target);
}

int read_count(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    return read_quantity(reader, node, field, (struct quantity_kind){parse_count, show_count, "a whole number"},
                         target);
}
