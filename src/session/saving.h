/* Checkpoints, pausing and parking, for a session that has a sandbox. The caller holds it, and no lock. */
#pragma once

#include "session/options.h"
#include "session/turns.h"
#include "store/data.h"

/* These need the turn. */

/* Writes the session into a spool, and changes nothing of it. */
int session_capture(struct session_turn *turn, bool only_files, struct spool *spool, sandpool_error **error);

/* Makes it durable if it was not, and gives an enum saving. */
int turn_checkpoint(struct session_turn *turn, sandpool_error **error);

/* The same, and its processes stay stopped. After a failure they go on. */
int turn_pause(struct session_turn *turn, bool only_files, sandpool_error **error);
int turn_resume(struct session_turn *turn, sandpool_error **error);

/* Under the table's lock: whether parking it now would interrupt nothing, given how many of the holds are the
 * caller's. */
bool session_is_idle(const struct session *session, size_t own_holds);

enum parking { PARK_IF_IDLE, PARK_AFTER_RUNS, PARK_TO_HAND_OVER, PARK_AT_ONCE }; /* the last two pass a quota */

/* Takes the turn itself, and records the outcome. Gives 1 once the session has left for the store, or 0 if it was not
 * idle. After a failure it is live as before. `reason` is NULL where the caller has asked. */
int session_park(const struct caller *caller, struct session *session, enum parking parking, const char *reason,
                 sandpool_error **error);

/* Under the table's lock: a keyed session's life starts anew as it resumes. */
void keyed_resume(struct session *session);
