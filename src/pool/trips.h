/* Runs and sessions at a provider. They are held to their profile's pool.max and their tenant's share of it. */
#pragma once

#include "pool/pool.h"

struct trip_wish {
    const struct tenant *tenant;
    const char *profile; /* which offloads, or else has an overflow */
    int64_t since;       /* when its caller began to wait, which for an overflow was in its own queue */
    int cancel_fd;
    bool is_session;
};

/* A run waits for a place as it would in the queue, in order of arrival, and a session is refused. */
int trip_begin(sandpool_pool *pool, struct trip_wish wish, struct lease *lease, sandpool_error **error);

/* A warm pool takes leave of the provider in the background, and keeps the place while a cancelled block goes on. */
void trip_end(sandpool_pool *pool, struct trip *trip);

/* Under the lock, whenever a place may have come free. A newcomer then finds room only where no waiter does. */
void trips_serve_waiters(sandpool_pool *pool);

/* Under the lock. Those that count against that profile, or with NULL all. */
int64_t trips_count_waiting(const sandpool_pool *pool, const char *profile);
