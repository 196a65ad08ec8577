/* When a sandbox is started, and when an idle one is given up. */
#pragma once

#include "pool/decide/roster.h"

/* A start costs the host far more than a short run, so a caller first waits this long for a busy sandbox. */
enum { PATIENCE_MS = 100 };

/* Of one profile, at once. */
enum { MOST_STARTING = 4 };

/* For a waiter that no idle sandbox can serve: starts one, makes room for one, or lets it wait. */
void growth_for_waiter(struct roster *roster, const struct waiter *waiter, int64_t now);

/* Starts what the profile should have ready in advance. */
void growth_refill(struct roster *roster, struct group *group, int64_t now);

/* Retires the idle sandboxes that are surplus, stale or unfit, and all of them once the pool is closing. */
void growth_shrink(struct roster *roster, int64_t now);

/* Puts off the next start, for longer with each failure in a row. Takes `cause`. */
void growth_back_off(struct group *group, sandpool_error *cause, int64_t now);
