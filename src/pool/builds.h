/* Built programs, kept in memory for the next job that would build the same. They are bytes that no sandbox can reach.
 * The least lately used give way. */
#pragma once

#include "base/digest.h"
#include "sandbox/sandbox.h"

#include <pthread.h>

struct build {
    struct build *next;
    struct builds *all;
    struct digest key;
    size_t holds; /* the list has one */
    bool is_made;
    int64_t used_at;

    /* Its maker fills these in. They do not change once it is made. */
    struct outcome outcome;
    struct buffer streams[2]; /* the compiler's */
    struct buffer files;      /* as sandbox_save_files gives them; empty if they were too large */
};

struct builds {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct build *first; /* the last used first */
};

void builds_init(struct builds *builds);
void builds_free(struct builds *builds);

/* Gives 1 and a build that is made, for which it waits if another job is making it. Otherwise gives 0 and an empty one
 * for the caller to make. One with a NULL key is the caller's alone. */
int builds_take(struct builds *builds, const struct digest *key, int cancel_fd, struct build **build,
                sandpool_error **error);

/* Unless it `may_be_shared`, those who wait for it make their own. So they do if it is released unmade. */
void build_finish(struct build *build, bool may_be_shared);

void build_release(struct build *build); /* accepts NULL */

/* Forgets those that nobody has used for some minutes. */
void builds_expire(struct builds *builds);
