/* Tells the operator when the daemon runs out of something, at a rate that a flood cannot raise. */
#pragma once

#include "base/clock.h"
#include "base/error.h"
#include "base/watch.h"

#include <stdatomic.h>

enum { SHORTAGES_APART_MS = 10000 };

/* Start with {watch}. Threads may share it. */
struct shortages {
    struct watch watch;
    _Atomic int64_t quiet_until;
};

static inline void shortages_report(struct shortages *shortages, const sandpool_error *cause)
{
    int64_t until = shortages->quiet_until;
    if (clock_now() >= until &&
        atomic_compare_exchange_strong(&shortages->quiet_until, &until, clock_after_ms(SHORTAGES_APART_MS)))
        watch_report(&shortages->watch, "turning requests away: %s", sandpool_error_message(cause));
}
