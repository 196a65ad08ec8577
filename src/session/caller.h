/* Who asks something of a session. */
#pragma once

#include "pool/pool.h"

struct caller {
    sandpool_pool *pool;
    const struct tenant *tenant; /* NULL for the owner */
    const char *session;         /* its id or its name; NULL before there is one */
    int cancel_fd;               /* readable once the caller has gone; -1 for never */
    const char *method, *route;  /* how the request came, for the audit log; may be NULL */
};
