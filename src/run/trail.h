/* What fronts need of the trail that runs leave. */
#pragma once

#include "pool/pool.h"

/* All that /metrics shows. */
void trail_write_metrics(sandpool_pool *pool, struct buffer *text);

/* Call it before the file gets its name. It has no hash, which would slow the upload. */
int trail_upload(sandpool_pool *pool, const struct tenant *tenant, const char *session, const char *path, uint64_t size,
                 sandpool_error **error);

/* Something other than a run or an upload that was done with a session, or refused. */
struct session_event {
    const struct tenant *tenant;
    const char *session, *method, *route, *path;
    const sandpool_error *failure;
};

void trail_session(sandpool_pool *pool, struct session_event event);
