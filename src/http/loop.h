/* The threads that drive libmicrohttpd, which has none of its own here. Whichever thread finds a request ready serves
 * it, while another takes over the waiting. So a request changes no thread, and an open connection holds none.
 *
 * One lock guards libmicrohttpd and all that its callbacks touch. Nothing blocks under it. */
#pragma once

#include "base/error.h"
#include "base/lock.h"

#include <microhttpd.h>

/* Something to do. It can be in one queue at a time. */
struct errand {
    struct errand *next;
    void (*run)(struct errand *errand);
    bool is_queued;
};

struct loop {
    pthread_mutex_t lock;
    struct MHD_Daemon *daemon;
    int events, kick, hang_ups;
    struct errand *jobs, **jobs_end;
    pthread_mutex_t wake_lock; /* only for `woken`, and taken last of all locks */
    struct errand *woken;
    int64_t threads, idle, most_threads;
    bool is_stopping;
    pthread_cond_t thread_ended;
    pthread_t last_ended;
    bool has_last_ended;
};

int loop_start(struct loop *loop, struct MHD_Daemon *daemon, int64_t most_threads, sandpool_error **error);

/* Waits for the threads, once no job is left. */
void loop_stop(struct loop *loop);

/* From any thread, under any lock: has the errand run soon, under the loop's lock. With NULL, the loop only looks at
 * its timeouts. */
void loop_wake(struct loop *loop, struct errand *errand);

/* The rest is under the lock. */

void loop_cancel_wake(struct loop *loop, struct errand *errand);

/* Has a thread run the job, which may block, without the lock. */
void loop_submit(struct loop *loop, struct errand *job);

/* After a connection has been added or resumed: does its next step on this thread. Not from a callback. */
void loop_advance(struct loop *loop);

/* Runs the errand, under the lock, if the socket's peer hangs up. libmicrohttpd watches none that is suspended. */
bool loop_watch(struct loop *loop, int socket, struct errand *errand);
void loop_unwatch(struct loop *loop, int socket);
