/* A caller's wait for a sandbox, or for a place at a provider. */
#pragma once

#include "pool/state.h"

/* Sleeps until the eventfd `wake_fd` is written to, or for PATIENCE_MS, and lets go of the lock meanwhile. Gives
 * whether it was woken. Fails if the caller has cancelled or the pool is closing, and with SANDPOOL_E_BUSY once
 * server.queue_timeout has passed from `since`. */
int waiting_sleep(sandpool_pool *pool, int64_t since, int wake_fd, int cancel_fd, sandpool_error **error);
