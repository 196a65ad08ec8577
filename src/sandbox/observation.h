/* What a warden reported from inside its sandbox. */
#pragma once

#include "backend/backend.h"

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

/* What AppArmor or SELinux calls the code's processes, up to a newline, or "". */
const char *observation_label(const struct observation *seen);
/* Whether that is several of AppArmor's profiles at once. */
bool observation_has_stacked_label(const struct observation *seen);

/* These give NULL for what was not reported. Of several mounts in one place, it is the topmost. */
const char *observation_fact(const struct observation *seen, const char *name);
const struct seen_mount *observation_mount(const struct observation *seen, const char *path);
