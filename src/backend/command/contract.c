#include "backend/command/contract.h"

#include "base/environment.h"

#include <inttypes.h>

/* Each entry is ended by a NUL. */
static void add_limits(const struct profile *profile, struct buffer *entries)
{
    const struct {
        const char *name;
        int64_t value;
    } limits[] = {
        [WAIVE_MEMORY] = {"MEMORY", profile->limits.memory},
        [WAIVE_SWAP] = {"SWAP", 0},
        [WAIVE_CPUS] = {"MILLICPUS", profile->limits.millicpus},
        [WAIVE_PIDS] = {"PIDS", profile->limits.pids},
    };
    for (enum waiver limit = 0; limit < COUNT(limits); limit++)
        if (!profile_waives(profile, limit))
            buffer_printf(entries, "SANDPOOL_%s=%" PRId64 "%c", limits[limit].name, limits[limit].value, 0);
}

/* The config lets no colon and no line end into a path. */
static void add_mounts(const struct profile *profile, struct buffer *entries)
{
    struct tmpfs tmpfs;
    buffer_append_text(entries, "SANDPOOL_TMPFS=");
    for (size_t i = 0; profile_writable(profile, i, &tmpfs); i++)
        buffer_printf(entries, "%s%s:%" PRId64 ":%s", i ? "\n" : "", tmpfs.path, tmpfs.size,
                      tmpfs.exec ? "exec" : "noexec");
    buffer_printf(entries, "%cSANDPOOL_MOUNTS=", 0);
    for (size_t i = 0; i < profile->mount_count; i++)
        buffer_printf(entries, "%s%s:%s", i ? "\n" : "", profile->mounts[i].source, profile->mounts[i].path);
    buffer_append(entries, "", 1);
}

static void add_texts(const struct contract *contract, struct buffer *entries)
{
    const char *const texts[][2] = {
        {"PATH", environment_value("PATH") ? environment_value("PATH") : USUAL_PATH},
        {"HOME", environment_value("HOME")},
        {"XDG_RUNTIME_DIR", environment_value("XDG_RUNTIME_DIR")},
        {"DBUS_SESSION_BUS_ADDRESS", environment_value("DBUS_SESSION_BUS_ADDRESS")},
        {"SANDPOOL_KIT", contract->warden_folder},
        {"SANDPOOL_NAME", contract->name},
        {"SANDPOOL_PROFILE", contract->profile->name},
        {"SANDPOOL_IMAGE", contract->profile->image},
        {"SANDPOOL_RUNTIME", contract->profile->runtime},
        {"SANDPOOL_HOST_USER", contract->settings->user},
        {"SANDPOOL_LIMITS", contract->settings->limits == LIMITS_RLIMITS ? "rlimits" : "cgroup"},
    };
    for (size_t i = 0; i < COUNT(texts); i++)
        if (texts[i][1])
            buffer_printf(entries, "%s=%s%c", texts[i][0], texts[i][1], 0);
    struct user user = sandbox_user(contract->profile, contract->image);
    buffer_printf(entries, "SANDPOOL_UID=%u%cSANDPOOL_GID=%u%c", user.uid, 0, user.gid, 0);
}

const char **contract_environment(const struct contract *contract, struct arena *arena)
{
    AUTO(buffer_free) struct buffer entries = {0};
    add_texts(contract, &entries);
    add_limits(contract->profile, &entries);
    add_mounts(contract->profile, &entries);
    return entries.failed ? NULL : arena_split(arena, entries.data, entries.size);
}
