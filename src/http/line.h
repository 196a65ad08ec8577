/* Where requests wait that their clients would not send again. One that waits holds no thread, so there can be
 * thousands. Each tenant has a line of its own. */
#pragma once

#include "http/call.h"

#include <pthread.h>

/* Start with {PTHREAD_MUTEX_INITIALIZER}. */
struct line {
    pthread_mutex_t lock;
    struct ticket *waiting, *called; /* the oldest first */
    bool is_closed;
};

/* For a route, once it has its body. Gives 1 if it is the call's turn, as one of at most `most` of its tenant. With 0
 * the route must return at once, and is called again later. After `patience_ms` it gives SANDPOOL_E_BUSY. */
int line_wait(struct call *call, int64_t most, int64_t patience_ms, sandpool_error **error);

/* For the server, around a call. The first gives whether it has come back with its body. */
bool line_resume(struct call *call);
void line_leave(struct call *call);

/* Sends those back whose patience has run out, or with `closes` all, now and from now on. */
void line_expire(struct line *line, bool closes);
