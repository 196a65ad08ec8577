/* The audit records of what is done with sessions. */
#pragma once

#include "egress/proxy.h"
#include "session/caller.h"

struct session_record {
    const char *action;
    const char *session;     /* its id, where the caller's word for it may be a name */
    const char *path, *to;   /* the rest may be NULL or 0 */
    const char *reason;      /* of an end that nobody asked for */
    const struct texts *env; /* of which only the names are recorded */
    int64_t process, number; /* the second is a port or a signal */
    const char *number_name;
    const char *name;       /* that it is opened under */
    const char *checkpoint; /* its mark */
    const sandpool_error *failure;
};

int record_session(const struct caller *caller, struct session_record event, sandpool_error **error);

/* For a call that has given `result`, with `cause` if that is a failure: records it, and passes both on. */
int record_outcome(const struct caller *caller, struct session_record record, int result, sandpool_error **cause,
                   sandpool_error **error);

/* Call it before the file gets its name. It has no hash, which would slow the upload. */
int record_upload(const struct caller *caller, const char *session, const char *path, uint64_t size,
                  sandpool_error **error);

/* "env": the names of these variables, if there are any. */
void record_put_variables(struct json_writer *json, const struct texts *variables);

/* The members of a connection's record that are its own. It counts the connection too. */
void record_put_connection(sandpool_pool *pool, const struct profile *profile, const struct egress_event *event,
                           struct json_writer *json);
