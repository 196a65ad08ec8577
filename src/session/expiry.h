/* The thread that tends sessions as time passes. It ends, parks and checkpoints them, and clears the store. */
#pragma once

#include "session/table.h"
#include "store/data.h"

/* Under the lock, before each session: starts that thread and opens the store, once. */
int expiry_start(sandpool_pool *pool, sandpool_error **error);

/* Parks every durable session, and wakes none from then on. */
void expiry_park_all(struct sessions *table);

/* Does that, ends every other session, and stops. */
void expiry_end_all(struct sessions *table);

/* Deletes from the store what has expired, and what a crash has left. */
int expiry_collect(sandpool_pool *pool, struct collected *collected, sandpool_error **error);
