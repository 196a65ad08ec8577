/* A session's life, as fronts see it. Each of these but the listings leaves an audit record. */
#pragma once

#include "session/caller.h"

struct session_options {
    const char *profile;
    bool stateful;      /* its Python blocks share one interpreter */
    const char *name;   /* NULL for none. While the tenant has a session of this name, that is given again */
    bool name_is_azure; /* an identifier of that protocol, which is not found in place of an id */
    struct texts variables, labels; /* each NAME=value */
    int64_t idle_ms;                /* 0 for the profile's */
    const char *description;        /* makes it a keyed one: see keyed.h */
    int64_t life_ms;                /* of that */
};

/* Gives 1 for a new session, and 0 for one that was open under that name. */
int session_open(const struct caller *caller, struct session_options options, struct id *id, sandpool_error **error);

/* The id of the tenant's open session with that identifier. */
int session_find_azure(const struct caller *caller, const char *identifier, struct id *id, sandpool_error **error);

/* Whether this daemon has, or is opening, the tenant's session of that name. */
bool session_is_here(const struct caller *caller, const char *name, bool is_azure);

/* The owner and an admin can close, describe and list anyone's, and no more. */
int session_close(const struct caller *caller, sandpool_error **error);
int session_describe(const struct caller *caller, struct json_writer *json, sandpool_error **error);
void sessions_describe(const struct caller *caller, struct json_writer *json); /* the member "sessions" */

/* Ends the present run, or if there is none, the downloads that are under way. */
int session_cancel(const struct caller *caller, sandpool_error **error);

/* Ends both, and every process. The files stay. */
int session_restart(const struct caller *caller, sandpool_error **error);
