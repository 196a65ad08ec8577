/* A pool's life: opening, warming, its regular upkeep, and closing. */
#pragma once

#include "pool/state.h"

/* Opens the back end, unless it is open. Without the lock. */
int pool_connect(sandpool_pool *pool, int cancel_fd, sandpool_error **error);
