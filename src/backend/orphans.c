#include "backend/orphans.h"

#include "base/lock.h"

#include <string.h>

enum { MOST_BYTES = 128 << 10 };

static void remember(struct orphans *orphans, const char *names, size_t size)
{
    HOLD(&orphans->lock);
    if (orphans->names.size < MOST_BYTES)
        buffer_append(&orphans->names, names, size);
}

bool orphans_remove(struct orphans *orphans, const char *name)
{
    bool is_gone = !*name || orphans->remove(orphans->context, name);
    if (!is_gone)
        remember(orphans, name, strlen(name) + 1);
    return is_gone;
}

void orphans_retry(struct orphans *orphans)
{
    pthread_mutex_lock(&orphans->lock);
    AUTO(buffer_free) struct buffer names = orphans->names;
    orphans->names = (struct buffer){0};
    pthread_mutex_unlock(&orphans->lock);
    for (size_t at = 0; at < names.size; at += strlen(names.data + at) + 1) {
        if (orphans->remove(orphans->context, names.data + at))
            continue;
        /* It goes last, so that one that never can be removed does not hold up the rest. */
        size_t next = at + strlen(names.data + at) + 1;
        remember(orphans, names.data + next, names.size - next);
        remember(orphans, names.data + at, next - at);
        return;
    }
}
