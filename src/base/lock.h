/* Scope-bound locking. */
#pragma once

#include "base/cleanup.h"

#include <pthread.h>
#include <stdint.h>

static inline void unlock_p(pthread_mutex_t **lock)
{
    pthread_mutex_unlock(*lock);
}

/* Holds a mutex for the rest of the scope. */
#define HOLD(mutex) __attribute__((unused)) AUTO(unlock_p) pthread_mutex_t *held = (pthread_mutex_lock(mutex), (mutex))

static inline void condition_init(pthread_cond_t *condition)
{
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &monotonic);
    pthread_condattr_destroy(&monotonic);
}

/* The deadline is by clock.h. */
static inline void condition_wait(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline)
{
    pthread_cond_timedwait(condition, lock, &(struct timespec){deadline / 1000000, deadline % 1000000 * 1000});
}
