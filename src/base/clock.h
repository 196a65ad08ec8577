/* Monotonic time, in microseconds. */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <time.h>

static inline int64_t clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* The calendar's, in milliseconds since 1970. */
static inline int64_t clock_wall_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static inline int64_t clock_after_ms(int64_t milliseconds)
{
    return clock_now() + milliseconds * 1000;
}

/* INT64_MAX, which never comes, for a negative time or one of many years. */
static inline int64_t clock_after_seconds(double seconds)
{
    return seconds >= 0 && seconds <= 1e9 ? clock_now() + (int64_t)(seconds * 1e6) : INT64_MAX;
}

/* A timeout for poll, which is 0 once the deadline has passed. */
static inline int clock_ms_until(int64_t deadline)
{
    int64_t left = deadline - clock_now();
    return left <= 0 ? 0 : left / 1000 >= INT_MAX ? INT_MAX : (int)((left + 999) / 1000);
}
