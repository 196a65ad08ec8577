/* Scope-bound locking. */
#pragma once

#include "base/cleanup.h"

#include <pthread.h>

static inline void unlock_p(pthread_mutex_t **lock)
{
    pthread_mutex_unlock(*lock);
}

/* Holds a mutex for the rest of the scope. */
#define HOLD(mutex) __attribute__((unused)) AUTO(unlock_p) pthread_mutex_t *held = (pthread_mutex_lock(mutex), (mutex))
