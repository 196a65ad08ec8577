/* Sandboxes that their engine was not there to remove. Threads may share one.
 * Start with {remove, context, PTHREAD_MUTEX_INITIALIZER}. */
#pragma once

#include "base/buffer.h"

#include <pthread.h>

struct orphans {
    bool (*remove)(void *context, const char *name); /* gives whether it is gone */
    void *context;
    pthread_mutex_t lock;
    struct buffer names; /* each ended by a NUL */
};

/* Removes the sandbox, or remembers it. An empty name is none. Gives whether it is gone. */
bool orphans_remove(struct orphans *orphans, const char *name);

/* Tries those that are remembered again, up to the first that fails. */
void orphans_retry(struct orphans *orphans);
