#include "run/job.h"

enum { MOST_TRIES = 3 };

int job_in_sandbox(struct job *job, sandbox_task *task, void *context, sandpool_error **error)
{
    for (int tries = 1;; tries++) {
        AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
        if (!job->sandbox) {
            TRY(pool_lease(job->pool, job->request->tenant, job->plan.profile, &job->request->watch, &job->lease,
                           error));
            job->sandbox = job->lease.sandbox;
            if ((job->must_plan_again = job->lease.config != job->config))
                return fail(error, SANDPOOL_E_BUSY, "the config changed while the run waited; try again");
        }
        int done = task(job, context, &cause);
        if (done == 0)
            return 0;
        if (done != SANDPOOL_E_SANDBOX || !job->lease.slot || tries == MOST_TRIES)
            return fail_with(error, &cause);
        job->sandbox = NULL;
        lease_release(&job->lease);
    }
}
