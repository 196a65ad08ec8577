/* Named objects, in a folder or in a bucket. Any thread may call any of this. Failures are SANDPOOL_E_STORE.
 *
 * A key is a path of letters, digits, dots and dashes. An object appears whole or not at all, and is safe from a power
 * cut by the time that its call returns. */
#pragma once

#include "base/buffer.h"
#include "config/config.h"

/* Which writing of an object one has seen. It is empty for an object that is not there. */
struct version {
    char text[96];
};

struct listed_object {
    const char *key;
    int64_t size;
};

/* Gives 0 to hear of the next, 1 to hear of no more, or a failure. */
typedef int shelf_list_fn(void *context, struct listed_object object, sandpool_error **error);

struct shelf {
    const struct shelf_ops *ops;
};

struct shelf_ops {
    /* For a small object. Gives 1, or 0 if there is none. Either way it sets the version. */
    int (*get)(struct shelf *shelf, const char *key, struct buffer *bytes, struct version *version,
               sandpool_error **error);

    /* These two give 0, and change nothing, unless the object still has that version. Otherwise they give 1, and the
     * first updates it. NULL stands for any. */
    int (*put)(struct shelf *shelf, const char *key, const struct buffer *bytes, struct version *version,
               sandpool_error **error);
    int (*remove)(struct shelf *shelf, const char *key, const struct version *version, sandpool_error **error);

    /* For a large object, which never changes. The file is from open_spool or get_file. */
    int (*put_file)(struct shelf *shelf, const char *key, int fd, sandpool_error **error);
    /* Gives a descriptor, or SANDPOOL_E_NOT_FOUND. Of one that is larger than `most`, the rest may be missing. */
    int (*get_file)(struct shelf *shelf, const char *key, uint64_t most, sandpool_error **error);

    /* In order, the keys after `after` that start with `prefix`, which has all of their slashes. */
    int (*list)(struct shelf *shelf, const char *prefix, const char *after, shelf_list_fn *tell, void *context,
                sandpool_error **error);

    /* Before a daemon first holds a session. From then on it is alive to others, in a bucket only while it keeps
     * writing its object under HOLDERS. */
    int (*join)(struct shelf *shelf, const char *holder, sandpool_error **error);
    int (*is_alive)(struct shelf *shelf, const char *holder, sandpool_error **error);

    void (*close)(struct shelf *shelf);
};

#define HOLDERS "holders/"

enum { SHELF_MOST_SMALL_BYTES = 2 << 20, HEARTBEAT_MS = 4000, SILENCE_OF_THE_DEAD_S = 15 };
