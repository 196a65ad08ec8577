/* Keyed sessions, as E2B's clients have them. One has tokens that open it alone, and it ends at a set time, whether it
 * is in use or not. Other sessions are not found here. */
#pragma once

#include "session/caller.h"
#include "session/keyed_state.h"

/* Runs under a lock, and the facts last for the call. Gives true to hear of no more. */
typedef bool keyed_fn(void *context, const struct keyed_facts *facts);

int keyed_describe(const struct caller *caller, keyed_fn *tell, void *context, sandpool_error **error);

/* Those of the caller's tenant, newest first. */
void keyed_list(const struct caller *caller, keyed_fn *tell, void *context);

/* Those of every tenant, for finding out who a caller is. Gives whether `tell` gave true. */
bool keyed_search(sandpool_pool *pool, keyed_fn *tell, void *context);

/* From now, within the profile's session.idle. */
int keyed_set_life(const struct caller *caller, int64_t life_ms, bool may_shorten, sandpool_error **error);

/* For this folder. */
struct session;
int keyed_check_life(const struct profile *profile, int64_t life_ms, sandpool_error **error);
void keyed_begin(struct session *session, int64_t life_ms);
