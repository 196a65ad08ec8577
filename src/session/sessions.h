/* A session's life, as fronts see it. Each of these but the listings leaves an audit record. */
#pragma once

#include "session/caller.h"
#include "session/options.h"

/* Gives 1 for a new session, and 0 for one that was open under that name. */
int session_open(const struct caller *caller, struct session_options options, struct id *id, sandpool_error **error);

/* The id of the tenant's session with that identifier. */
int session_find_azure(const struct caller *caller, const char *identifier, struct id *id, sandpool_error **error);

/* The owner and an admin can close anyone's. It does not wake a parked one. */
int session_close(const struct caller *caller, sandpool_error **error);

/* Ends the present run, or if there is none, the downloads that are under way. */
int session_cancel(const struct caller *caller, sandpool_error **error);

/* Ends both, and every process. The files stay. */
int session_restart(const struct caller *caller, sandpool_error **error);

/* For a daemon. The first fails if the store's key file is unusable, and has the store tended from now on. The second
 * parks every durable session, ahead of closing. */
int sessions_begin(sandpool_pool *pool, sandpool_error **error);
void sessions_park_all(sandpool_pool *pool);
