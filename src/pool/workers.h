/* The threads that do a pool's slow work. */
#pragma once

#include "pool/state.h"

/* Under the lock; `work` runs without it. False if no thread can be had. */
bool worker_start(sandpool_pool *pool, void (*work)(sandpool_pool *pool, void *argument), void *argument);
