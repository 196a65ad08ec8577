/* The one path that every request takes: plan, get a sandbox, send the input, execute, collect. */
#include "base/clock.h"
#include "pool/pool.h"
#include "pool/transfers.h"
#include "run/execute.h"
#include "run/returned.h"

#include <fcntl.h>
#include <strings.h>

/* For a warm sandbox that turns out to be dead before any code was sent to it. */
enum { MOST_TRIES = 3 };

struct job {
    const sandpool_request *request;
    struct plan plan;
    struct lease lease;
    struct saver saver;
    sandpool_result *result;
};

static void job_free(struct job *job)
{
    lease_release(&job->lease);
    saver_close(&job->saver);
    plan_free(&job->plan);
    sandpool_result_free(job->result);
}

static int send_from_host(struct sandbox *sandbox, const char *path, int cancel_fd, sandpool_error **error)
{
    AUTO(close_p) int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    while (!is_cancelled(cancel_fd)) {
        char chunk[FRAME_CHUNK];
        ssize_t got = fd < 0 ? -1 : TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk));
        if (got <= 0)
            return got < 0 ? fail_errno(error, "cannot read %s", path) : 0;
        TRY(upload_write(sandbox, chunk, (size_t)got, error));
    }
    return fail_cancelled(error);
}

static int send_file(struct sandbox *sandbox, const struct given_file *file, int cancel_fd, sandpool_error **error)
{
    upload_begin(sandbox, file->name, file->executable);
    int sent = file->host_path ? send_from_host(sandbox, file->host_path, cancel_fd, error)
                               : upload_write(sandbox, file->bytes, file->size, error);
    if (sent < 0)
        upload_abandon(sandbox);
    return sent < 0 ? sent : upload_end(sandbox, file->name, error);
}

static int send_files(struct sandbox *sandbox, const sandpool_request *request, sandpool_error **error)
{
    for (size_t i = 0; i < BUFFER_COUNT(&request->files, struct given_file); i++)
        TRY(send_file(sandbox, &BUFFER_ITEMS(&request->files, struct given_file)[i], request->watch.cancel_fd, error));
    return 0;
}

static int prepare_sandbox(sandpool_pool *pool, struct job *job, sandpool_error **error)
{
    const sandpool_request *request = job->request;
    if (request->session)
        return send_files(job->lease.sandbox, request, error);
    for (int tries = 1;; tries++) {
        AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
        TRY(pool_lease(pool, job->plan.profile, &request->watch, &job->lease, error));
        int sent = send_files(job->lease.sandbox, request, &cause);
        if (sent == 0)
            return 0;
        if (sent != SANDPOOL_E_SANDBOX || !job->lease.slot || tries == MOST_TRIES)
            return fail_with(error, &cause);
        lease_release(&job->lease);
    }
}

/* From here on code may have run, so failures go in the result. */
static void execute_and_collect(struct job *job)
{
    struct sandbox *sandbox = job->lease.sandbox;
    sandpool_result *result = job->result;
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    int executed = execute_plan(sandbox, job->request, &job->plan, result, &cause);
    if (executed < 0)
        result_set_error(result, cause);
    if (!sandbox->conversation.broken && returned_collect(sandbox, job->request, &job->saver, result, &cause) < 0)
        result_set_file_error(result, cause);
}

static int make_plan(sandpool_pool *pool, struct job *job, sandpool_error **error)
{
    const sandpool_request *request = job->request;
    const sandpool_config *config = pool_config(pool);
    if (!request->session) {
        TRY(config_need_profile(config, request->profile, &job->plan.profile, error));
        return plan_make(config, request, &job->plan, job->result, error);
    }
    TRY(pool_lease_session(pool, request->session, request, request->watch.cancel_fd, &job->lease, error));
    job->plan.profile = job->lease.sandbox->profile;
    job->plan.deadline = job->lease.run_deadline;
    if (request->profile && strcasecmp(request->profile, job->plan.profile->name) != 0)
        return fail(error, SANDPOOL_E_INVALID, "the session has the profile '%s', and a run cannot change that",
                    job->plan.profile->name);
    return plan_make(job->lease.config, request, &job->plan, job->result, error);
}

static int run_job(sandpool_pool *pool, struct job *job, sandpool_error **error)
{
    const sandpool_request *request = job->request;
    int64_t start = clock_now();
    TRY(make_plan(pool, job, error));
    if (job->plan.steps.size == 0)
        return 0;
    TRY(saver_open(&job->saver, request->output_folder, error));
    TRY(prepare_sandbox(pool, job, error));
    if (request->started)
        request->started(request->output_context);
    job->lease.run_began = clock_now();
    execute_and_collect(job);
    job->result->duration_us = clock_now() - start;
    return 0;
}

int sandpool_run(sandpool_pool *pool, const sandpool_request *request, sandpool_result **result, sandpool_error **error)
{
    AUTO(job_free) struct job job = {.request = request};
    TRY(result_new(&job.result, error));
    job.result->keeps_files = request->keep_files;
    job.result->agent = request->agent ? result_line(job.result, "%s", request->agent) : NULL;
    int ran = run_job(pool, &job, error);
    /* Whatever a cancel cut short, the cancel is the cause. */
    if (ran < 0)
        return ran != SANDPOOL_E_GONE && is_cancelled(request->watch.cancel_fd) ? fail_cancelled(error) : ran;
    *result = TAKE(job.result);
    return 0;
}
