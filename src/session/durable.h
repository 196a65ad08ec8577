/* What a caller can ask of a durable session. The first three make a session durable if it is not, wait for its runs,
 * and leave a parked one parked. Each of the four leaves an audit record. */
#pragma once

#include "session/caller.h"
#include "session/options.h"

/* Gives an enum saving. */
int session_checkpoint(const struct caller *caller, sandpool_error **error);

/* Gives 1, or 0 if it was paused already. With `only_files`, its processes and variables are ended first. */
int session_pause(const struct caller *caller, bool only_files, sandpool_error **error);

/* The owner and an admin can park anyone's that is durable. */
int session_park_now(const struct caller *caller, sandpool_error **error);

/* Gives 1 if it was paused or parked, or 0. */
int session_resume(const struct caller *caller, sandpool_error **error);

/* For whoever has the turn: the report of its last wake as JSON, and a hint, unless a run has had them. Gives whether
 * an interpreter was lost. */
struct session;
bool session_take_report(struct session *session, struct buffer *json, struct buffer *hint);

/* Writes the members that say what was deleted. */
int sessions_collect(sandpool_pool *pool, struct json_writer *json, sandpool_error **error);

struct whereabouts {
    bool is_here;    /* it has a sandbox here, or is getting one */
    bool is_durable; /* and if it is not here, the store has it */
    struct id id;
    char holder[256]; /* of a stored one; empty while it is parked */
};

/* For routing. An id is anyone's, and a name the caller's tenant's. */
int session_locate(const struct caller *caller, const char *word, bool is_azure, struct whereabouts *where,
                   sandpool_error **error);

/* Parks the session with that id, once its runs are done, so that another daemon can wake it. */
int session_hand_over(sandpool_pool *pool, const struct id *id, int cancel_fd, sandpool_error **error);
