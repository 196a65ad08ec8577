/* Keyed sessions, as E2B's clients have them. One has tokens that open it alone, and it ends or pauses at a set time,
 * whether it is in use or not. Other sessions are not found here, and none of this wakes a parked one. */
#pragma once

#include "session/caller.h"
#include "session/keyed_state.h"

/* Runs under a lock, and the facts last for the call. Gives true to hear of no more. */
typedef bool keyed_fn(void *context, const struct keyed_facts *facts);

int keyed_describe(const struct caller *caller, keyed_fn *tell, void *context, sandpool_error **error);

/* Those of the caller's tenant. */
int keyed_list(const struct caller *caller, keyed_fn *tell, void *context, sandpool_error **error);

/* For finding out who a caller is: those of every tenant that have a sandbox here, or the one with an id, wherever it
 * is. They give whether `tell` gave true, and the second may fail. */
bool keyed_search(sandpool_pool *pool, keyed_fn *tell, void *context);
int keyed_search_id(sandpool_pool *pool, const char *id, keyed_fn *tell, void *context, sandpool_error **error);

/* From now, within the profile's session.idle. */
int keyed_set_life(const struct caller *caller, int64_t life_ms, bool may_shorten, sandpool_error **error);

/* How long it is kept while paused, within store.retention; 0 for that. */
int keyed_set_retention(const struct caller *caller, int64_t retention_ms, sandpool_error **error);

/* For this folder. */
struct session;
int keyed_check_life(const struct profile *profile, int64_t life_ms, sandpool_error **error);
void keyed_begin(struct session *session);
