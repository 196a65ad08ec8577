/* Holds what a warden saw from inside against the profile. Engines drop limits without a word, so none is assumed. */
#pragma once

#include "backend/backend.h"
#include "base/buffer.h"
#include "config/config.h"

#define ENGINE_REMEDY "check the engine's settings, and any proxy or plugin that rewrites its requests"

struct fact {
    const char *name;
    const char *value;
};

struct seen_mount {
    const char *path;
    const char *type;
    uint64_t flags; /* enum mount_flags */
    uint64_t size;
};

/* Start with a zeroed one. */
struct observation {
    struct traits traits;
    struct arena arena;
    struct buffer facts;  /* of struct fact */
    struct buffer mounts; /* of struct seen_mount, in the order mounted */
};

/* These copy their arguments, and give false when out of memory. */
bool observation_add_fact(struct observation *seen, struct fact fact);
bool observation_add_mount(struct observation *seen, struct seen_mount mount);
void observation_free(struct observation *seen);

bool observation_waives(const struct observation *seen, const struct profile *profile, enum waiver limit);

/* 1 or 2, or 0 where the sandbox sees none. */
int observation_cgroup_version(const struct observation *seen);

enum wall {
    WALL_RUNTIME, /* without which the others are judged by the wrong measure */
    WALL_IDENTITY,
    WALL_CAPABILITIES,
    WALL_WARDEN,
    WALL_NETWORK,
    WALL_ROOT,
    WALL_DISK,
    WALL_MEMORY,
    WALL_CPU,
    WALL_PIDS,
    WALL_RLIMITS,
    WALLS
};

/* Fails with SANDPOOL_E_WALL, naming what is missing and its remedy. What was not reported is missing. */
int wall_check(enum wall wall, const struct profile *profile, const struct observation *seen, sandpool_error **error);

/* The same for each in turn. */
int walls_check(const struct profile *profile, const struct observation *seen, sandpool_error **error);
