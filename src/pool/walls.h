/* Holds what a warden saw from inside against the profile. Engines drop limits without a word, so none is assumed. */
#pragma once

#include "base/buffer.h"
#include "config/config.h"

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
    struct arena arena;
    struct buffer facts;  /* of struct fact */
    struct buffer mounts; /* of struct seen_mount, in the order mounted */
};

/* These copy their arguments, and give false when out of memory. */
bool observation_add_fact(struct observation *seen, struct fact fact);
bool observation_add_mount(struct observation *seen, struct seen_mount mount);
void observation_free(struct observation *seen);

/* Fails with SANDPOOL_E_WALL, naming the first missing wall and its remedy. What was not reported is missing. */
int walls_check(const struct profile *profile, const struct observation *seen, sandpool_error **error);
