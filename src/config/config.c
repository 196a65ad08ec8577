#include "config/config.h"

#include "base/text.h"

#include <strings.h>

bool texts_hold(const struct texts *texts, const char *wanted)
{
    for (size_t i = 0; i < texts->count; i++)
        if (strcasecmp(texts->items[i], wanted) == 0)
            return true;
    return false;
}

static const struct language *find_language(const sandpool_config *config, const char *name, bool is_optional)
{
    for (size_t i = 0; i < config->language_count; i++)
        if (config->languages[i].is_optional == is_optional && strcasecmp(config->languages[i].name, name) == 0)
            return &config->languages[i];
    /* From the end, so that a user's language can take over a built-in alias. */
    for (size_t i = config->language_count; i-- > 0;)
        if (config->languages[i].is_optional == is_optional && texts_hold(&config->languages[i].aliases, name))
            return &config->languages[i];
    return NULL;
}

/* A user's alias keeps its meaning when an optional language of that name is built in. */
const struct language *config_language(const sandpool_config *config, const char *name)
{
    const struct language *language = find_language(config, name, false);
    return language ? language : find_language(config, name, true);
}

int config_need_language(const sandpool_config *config, const char *name, const struct language **language,
                         sandpool_error **error)
{
    const struct language *found = config_language(config, name);
    if (found) {
        *language = found;
        return 0;
    }
    AUTO(buffer_free) struct buffer names = {0};
    for (size_t i = 0; i < config->language_count; i++)
        buffer_append_listed(&names, config->languages[i].name);
    return fail(error, SANDPOOL_E_INVALID,
                "unknown language '%.80s'; use one of %s, or add it under 'languages' in the config", name,
                buffer_text(&names));
}

int config_need_profile(const sandpool_config *config, const char *name, const struct profile **profile,
                        sandpool_error **error)
{
    name = name ? name : "default";
    for (size_t i = 0; i < config->profile_count; i++) {
        if (strcasecmp(config->profiles[i].name, name) == 0) {
            *profile = &config->profiles[i];
            return 0;
        }
    }
    AUTO(buffer_free) struct buffer names = {0};
    for (size_t i = 0; i < config->profile_count; i++)
        buffer_append_listed(&names, config->profiles[i].name);
    return fail(error, SANDPOOL_E_INVALID, "unknown profile '%.80s'; use one of %s", name, buffer_text(&names));
}

bool languages_hold(const struct texts *names, const struct language *language)
{
    return !names->items || texts_hold(names, language->name) ||
           (language->counts_as && texts_hold(names, language->counts_as));
}

bool profile_knows(const struct profile *profile, const struct language *language)
{
    return !language->is_optional || texts_hold(&profile->extra_languages, language->name) ||
           texts_hold(&profile->languages, language->name);
}

bool profile_is_polyglot(const struct profile *profile)
{
    return profile->image && text_equal(profile->image, POLYGLOT_IMAGE);
}

bool profile_allows(const struct profile *profile, const struct language *language)
{
    return languages_hold(&profile->languages, language) || profile->policy.actions[RULE_LANGUAGE] != ACTION_DENY;
}

bool profile_writable(const struct profile *profile, size_t index, struct tmpfs *tmpfs)
{
    const struct tmpfs always[] = {
        {profile->workspace, profile->limits.workspace, profile->exec},
        {SANDBOX_TMP, profile->limits.tmp, profile->exec},
        {SANDBOX_SHM, profile->limits.shm, false},
    };
    if (index >= COUNT(always) + profile->tmpfs_count)
        return false;
    *tmpfs = index < COUNT(always) ? always[index] : profile->tmpfs[index - COUNT(always)];
    return true;
}

bool profile_writes_to(const struct profile *profile, const char *path)
{
    struct tmpfs tmpfs;
    for (size_t i = 0; profile_writable(profile, i, &tmpfs); i++)
        if (text_equal(tmpfs.path, path))
            return true;
    return false;
}

bool is_image_reference(const char *text)
{
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/:@");
    return length > 0 && length < 512 && !text[length] && !strchr("._-/:@", text[0]) && !strstr(text, "/.") &&
           !strstr(text, "//");
}

bool parse_user(const char *text, struct user *user)
{
    char *end = NULL;
    unsigned long uid = strtoul(text, &end, 10);
    unsigned long gid = *end == ':' ? strtoul(end + 1, &end, 10) : uid;
    if (*end || uid == 0 || gid == 0 || uid > INT32_MAX || gid > INT32_MAX)
        return false;
    *user = (struct user){(uint32_t)uid, (uint32_t)gid};
    return true;
}

int sandpool_config_set_image(sandpool_config *config, const char *image, sandpool_error **error)
{
    if (!is_image_reference(image))
        return fail(error, SANDPOOL_E_INVALID, "'%.200s' is not an image reference, such as python:3.13-slim", image);
    const char *copy = arena_text(&config->arena, image);
    if (!copy)
        return fail_memory(error);
    for (size_t i = 0; i < config->profile_count; i++)
        config->profiles[i].image = copy;
    return 0;
}

/* The count is the one part of a config that changes, so a hold needs no more than a const pointer. */
const sandpool_config *config_hold(const sandpool_config *config)
{
    atomic_fetch_add(&((sandpool_config *)config)->holds, 1);
    return config;
}

void config_release(const sandpool_config *config)
{
    sandpool_config_free((sandpool_config *)config);
}

void config_move_hold(const sandpool_config **held, const sandpool_config *config)
{
    const sandpool_config *old = *held;
    *held = config_hold(config);
    config_release(old);
}

void sandpool_config_free(sandpool_config *config)
{
    if (!config || atomic_fetch_sub(&config->holds, 1) > 0)
        return;
    arena_free(&config->arena);
    free(config);
}

bool is_session_name(const char *text)
{
    bool is_like_an_id = strlen(text) == 32 && !text[strspn(text, "0123456789abcdef")];
    return is_name(text) && !strpbrk(text, "+#") && !strchr("_.-", *text) && strcasecmp(text, "new") != 0 &&
           !is_like_an_id;
}

bool is_name(const char *text)
{
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+#.-");
    return length > 0 && length <= MAX_NAME_LENGTH && !text[length];
}
