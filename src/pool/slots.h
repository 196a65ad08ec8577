/* Carries out the pool's decisions: starts, scrubs and destroys warm sandboxes, and wakes the waiters.
 * All but the last function need the lock. */
#pragma once

#include "pool/state.h"

/* Does what decisions have left to do. It, or one of the next three, must follow them before the lock is released. */
void slots_carry_out(sandpool_pool *pool);

/* After any change: serves waiters, and starts what is missing. */
void slots_balance(sandpool_pool *pool);

/* Retires the idle sandboxes that are no longer wanted. */
void slots_shrink(sandpool_pool *pool);

/* At the end of a lease: scrubs or retires it. */
void slot_return(sandpool_pool *pool, struct slot *slot);

void group_note_python(struct group *group, const struct sandbox *sandbox);

/* Starts a sandbox with its fork servers. */
int warm_sandbox_start(sandpool_pool *pool, const sandpool_config *config, const struct profile *profile,
                       const struct image *image, struct sandbox **sandbox, sandpool_error **error);
