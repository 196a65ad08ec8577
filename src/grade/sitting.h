/* One run of the audit log in which programs are graded. It is checked and recorded as any other run is. */
#pragma once

#include "run/job.h"

/* Gets a job whose start is in the log, and whose sandbox holds the request's files. It has a step for each block. */
typedef int sitting_work(struct job *job, void *context, sandpool_error **error);

struct sitting {
    sandpool_pool *pool;
    const sandpool_request *request; /* its blocks are all of one language */
    sitting_work *work;              /* is not called if policy rejects a block */
    void *context;
    int64_t avoids; /* see pool_lease_other */
};

/* Without a profile in the request it takes the default one, or the language's own if that image lacks it. */
int sitting_hold(const struct sitting *sitting, sandpool_result **result, sandpool_error **error);
