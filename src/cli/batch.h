/* Grading a file of jobs on several threads, here or through a daemon. */
#pragma once

#include "cli/ledger.h"
#include "client/client.h"

#include <pthread.h>
#include <sandpool/pool.h>

/* Start with the members down to the two locks. */
struct batch {
    int jobs;
    const char *name;    /* of that file */
    sandpool_pool *pool; /* NULL to use the daemon */
    const struct daemon *daemon;
    const char *profile;    /* for jobs that name none; may be NULL */
    sandpool_request *stop; /* cancelling this ends the batch */
    struct ledger *ledger;
    pthread_mutex_t reading; /* guards the jobs and the next five members, and is taken first */
    pthread_mutex_t lock;    /* guards the ledger, stderr and the rest */
    char piece[1 << 16];
    size_t start, end; /* of what is unread in it */
    bool is_at_end;
    int64_t line;
    int64_t total; /* 0 if unknown */
    int64_t ungraded, ungraded_in_a_row, earlier;
    int64_t began, drawn_at;
    sandpool_error *failure; /* that ended it */
};

/* Counts the jobs, and checks them against the ledger. Does nothing for a pipe. */
int batch_survey(struct batch *batch, sandpool_error **error);

/* A job that cannot be graded is said on stderr and counted, and the rest go on. */
int batch_run(struct batch *batch, int64_t threads, sandpool_error **error);
