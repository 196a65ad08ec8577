#include "sandbox/observation.h"

#include "base/text.h"

bool observation_add_fact(struct observation *seen, struct fact fact)
{
    fact = (struct fact){arena_text(&seen->arena, fact.name), arena_text(&seen->arena, fact.value)};
    if (!fact.name || !fact.value)
        return false;
    buffer_append(&seen->facts, &fact, sizeof fact);
    return !seen->facts.failed;
}

bool observation_add_mount(struct observation *seen, struct seen_mount mount)
{
    mount.path = arena_text(&seen->arena, mount.path);
    mount.type = arena_text(&seen->arena, mount.type);
    if (!mount.path || !mount.type)
        return false;
    buffer_append(&seen->mounts, &mount, sizeof mount);
    return !seen->mounts.failed;
}

void observation_free(struct observation *seen)
{
    arena_free(&seen->arena);
    buffer_free(&seen->facts);
    buffer_free(&seen->mounts);
}

const char *observation_fact(const struct observation *seen, const char *name)
{
    for (size_t i = 0; i < BUFFER_COUNT(&seen->facts, struct fact); i++)
        if (text_equal(BUFFER_ITEMS(&seen->facts, struct fact)[i].name, name))
            return BUFFER_ITEMS(&seen->facts, struct fact)[i].value;
    return NULL;
}

const struct seen_mount *observation_mount(const struct observation *seen, const char *path)
{
    for (size_t i = BUFFER_COUNT(&seen->mounts, struct seen_mount); i-- > 0;)
        if (text_equal(BUFFER_ITEMS(&seen->mounts, struct seen_mount)[i].path, path))
            return &BUFFER_ITEMS(&seen->mounts, struct seen_mount)[i];
    return NULL;
}

bool observation_waives(const struct observation *seen, const struct profile *profile, enum waiver limit)
{
    return set_holds(profile->waived | seen->traits.waived, limit);
}

const char *observation_label(const struct observation *seen)
{
    const char *label = observation_fact(seen, "/proc/self/attr/current");
    return label ? label : "";
}

bool observation_has_stacked_label(const struct observation *seen)
{
    return strstr(observation_label(seen), "//&");
}

int observation_cgroup_version(const struct observation *seen)
{
    const struct seen_mount *mount = observation_mount(seen, "/sys/fs/cgroup");
    return !mount ? 0 : text_equal(mount->type, "cgroup2") ? 2 : 1;
}
