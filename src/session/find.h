/* Finding the session that a caller names, here or in the store, and waking it. To any other tenant, a session is as if
 * it were not there. What these give is held. */
#pragma once

#include "session/turns.h"

/* Gives one that is live: it is woken and resumed first. A keyed one may refuse that. */
int session_find(const struct caller *caller, struct session **session, sandpool_error **error);

/* The same, which none refuses. Gives 1 if it was paused or parked, or 0. */
int session_find_and_resume(const struct caller *caller, struct session **session, sandpool_error **error);

/* Gives it as it is, which for a parked one is a shell. With `oversees`, the owner and an admin find anyone's. */
int session_look_up(const struct caller *caller, bool oversees, struct session **session, sandpool_error **error);

/* As session_look_up, for any tenant's id. */
int session_look_up_any(sandpool_pool *pool, const char *id, struct session **session, sandpool_error **error);

/* Gives 1 with the shell of the tenant's stored session of that name, or 0. */
int session_read_named(const struct caller *caller, const char *name, bool is_azure, struct session **shell,
                       sandpool_error **error);

/* The pool's store. It fails for a pool that is not warm. */
int sessions_store(sandpool_pool *pool, struct store **store, sandpool_error **error);

/* Whether a stored session that this daemon does not hold has expired, and only waits to be deleted. */
bool session_has_expired(sandpool_pool *pool, const struct manifest *manifest);

/* As session_find and turn_wait. */
int turn_take(const struct caller *caller, enum turn_kind kind, int run_event, struct session_turn *turn,
              sandpool_error **error);

/* Gives 1 with a turn for upkeep in a session that is live or paused, or 0 with the shell of a parked one. Either way
 * the caller lets go of `session`. */
int turn_take_as_it_is(const struct caller *caller, struct session **session, struct session_turn *turn,
                       sandpool_error **error);
