/* Getting a session its sandbox, by parking another where the pool has no room. */
#pragma once

#include "session/table.h"

/* For a session that is in the list, and not open yet. */
int session_take_place(const struct caller *caller, struct session *session, const struct profile *profile,
                       bool is_durable, sandpool_error **error);

/* Under the lock: the durable session that should make room, or NULL. `is_coming` tells whether one may yet. */
struct session *places_choose(const struct sessions *table, const struct shortage *shortage, bool *must_go,
                              bool *is_coming);

#define PLACE_NEEDED "its place was needed"

/* With store.shared_limits: tells the other daemons of this one's sessions, and the pool of theirs. */
int places_compare_notes(sandpool_pool *pool, sandpool_error **error);
