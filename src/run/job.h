/* One request on its way, as the steps of the run path share it. */
#pragma once

#include "pool/pool.h"
#include "run/plan.h"
#include "run/saver.h"

struct job {
    sandpool_pool *pool;
    const sandpool_config *config; /* held */
    const sandpool_request *request;
    struct plan plan;
    struct lease lease;
    struct saver saver;
    struct buffer sent; /* of struct sandpool_file: the request's files, as they went in */
    bool has_verdict;
    bool has_started; /* its start is in the log */
    sandpool_result *result;
};

typedef int sandbox_task(struct job *job, void *context, sandpool_error **error);

/* Gets the job a sandbox if it has none, for a task that runs none of its code. That is why, when a warm sandbox turns
 * out to be dead, the task can be tried again on another. */
int job_in_sandbox(struct job *job, sandbox_task *task, void *context, sandpool_error **error);

/* verdict.c: judges every step. A refusal is no failure: the result then has SANDPOOL_REJECTED. */
int verdict_give(struct job *job, sandpool_error **error);

/* trail.c: the job's audit records and metrics. `failure` is what sandpool_run is about to give, or NULL. */
int trail_start(struct job *job, sandpool_error **error);
int trail_end(struct job *job, const sandpool_error *failure, sandpool_error **error);
int trail_connection(void *context, const struct egress_event *event);
