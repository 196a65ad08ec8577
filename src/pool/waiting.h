/* A caller's wait for a sandbox, or for a place at a provider. */
#pragma once

#include "pool/state.h"

struct waiting {
    int64_t since, limit_ms;
    int wake_fd, cancel_fd;
};

/* Sleeps until the eventfd `wake_fd` is written to, or for PATIENCE_MS, and lets go of the lock meanwhile. Gives
 * whether it was woken. Fails if the caller has cancelled or the pool is closing, and with SANDPOOL_E_BUSY past the
 * limit. */
int waiting_sleep(sandpool_pool *pool, const struct waiting *waiting, sandpool_error **error);
