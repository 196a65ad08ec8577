/* What a run leaves behind: its audit records, alerts and metrics. */
#pragma once

#include "pool/pool.h"

struct job;

int record_run_start(struct job *job, sandpool_error **error);

/* `failure` is what sandpool_run is about to give, or NULL. */
int record_run_end(struct job *job, const sandpool_error *failure, sandpool_error **error);

/* For an egress_log, whose context is the job. */
int record_connection(void *context, const struct egress_event *event);

/* All that /metrics shows. */
void run_write_metrics(sandpool_pool *pool, struct buffer *text);
