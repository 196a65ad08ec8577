/* The languages section. */
#include "config/schema.h"

#include <string.h>
#include <strings.h>

static const struct field language_fields[] = {
    {"command", read_texts, .offset = offsetof(struct language, command)},
    {"extension", read_text, offsetof(struct language, extension), .detail = &name_rule},
    {"module_extension", read_text, offsetof(struct language, module_extension), .detail = &name_rule},
    {"aliases", read_texts, offsetof(struct language, aliases), .detail = &name_rule},
    {"comment", read_text, .offset = offsetof(struct language, comment)},
    {"build", read_texts, IN(language, build)},
    {"name_pattern", read_expression, IN(language, name_pattern)},
    {"finish", read_text, IN(language, finish)},
    {"optional", read_bool, IN(language, is_optional)},
    {"profile", read_text, IN(language, profile), .detail = &name_rule},
    {0},
};

static bool mentions(const struct texts *words, const char *placeholder)
{
    for (size_t i = 0; i < words->count; i++)
        if (strstr(words->items[i], placeholder))
            return true;
    return false;
}

static int check_language(struct reader *reader, const yaml_node_t *key, const struct language *language)
{
    const char *name = language->name;
    if (language->command.count == 0 || strchr(language->command.items[0], ' '))
        return reader_fail(reader, key, "language '%s' needs a command as a list of words, such as [ruby, -w]", name);
    if (language->build.count && (strchr(language->build.items[0], ' ') || !mentions(&language->build, "{source}")))
        return reader_fail(reader, key,
                           "language '%s' needs its build as a list of words with \"{source}\" in it, such as "
                           "[cc, -o, \"{build}/main\", \"{source}\"]",
                           name);
    if (language->finish && !strstr(language->finish, "{mark}"))
        return reader_fail(reader, key, "language '%s': 'finish' must write {mark} to stderr", name);
    return 0;
}

static int read_language(struct reader *reader, const yaml_node_t *key, const char *name, const yaml_node_t *value,
                         void *context)
{
    sandpool_config *config = context;
    struct language *language = config->languages;
    while (language < config->languages + config->language_count && strcasecmp(language->name, name) != 0)
        language++;
    bool is_new = language == config->languages + config->language_count;
    /* Configs older than an optional language may have one of that name, which must keep its meaning. */
    if (is_new || (language->is_optional && node_member(reader, value, "command") &&
                   !node_member(reader, value, "build") && !node_member(reader, value, "optional"))) {
        *language = (struct language){.comment = "#"};
        TRY(read_text(reader, key, &(struct field){.name = "languages", .detail = &name_rule}, &language->name));
        language->extension = language->name;
        config->language_count += is_new;
    }
    TRY(read_mapping(reader, value, &(struct field){.name = name, .detail = language_fields}, language));
    language->extension += language->extension[0] == '.';
    return check_language(reader, key, language);
}

int read_languages(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    sandpool_config *config = target;
    config->languages = arena_extend(&config->arena, config->languages, config->language_count, node_pair_count(node),
                                     sizeof(struct language));
    if (!config->languages)
        return fail_memory(reader->error);
    return read_pairs(reader, node, field->name, read_language, config);
}
