/* The one path that every request takes: plan, check, send the input, execute, collect, record. */
#include "base/clock.h"
#include "pool/transfers.h"
#include "run/execute.h"
#include "run/job.h"
#include "run/returned.h"

#include <fcntl.h>
#include <strings.h>

enum { MOST_TRIES = 3 };

struct sending {
    struct sandbox *sandbox;
    crypto_hash_sha256_state hash;
    uint64_t size;
};

static void job_free(struct job *job)
{
    lease_release(&job->lease);
    saver_close(&job->saver);
    plan_free(&job->plan);
    buffer_free(&job->sent);
    sandpool_result_free(job->result);
    config_release(job->config);
}

int job_in_sandbox(struct job *job, sandbox_task *task, void *context, sandpool_error **error)
{
    for (int tries = 1;; tries++) {
        AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
        if (!job->lease.sandbox)
            TRY(pool_lease(job->pool, job->request->tenant, job->plan.profile, &job->request->watch, &job->lease,
                           error));
        int done = task(job, context, &cause);
        if (done == 0)
            return 0;
        if (done != SANDPOOL_E_SANDBOX || !job->lease.slot || job->lease.session || tries == MOST_TRIES)
            return fail_with(error, &cause);
        lease_release(&job->lease);
    }
}

static int send_bytes(struct sending *sending, const char *bytes, size_t size, sandpool_error **error)
{
    crypto_hash_sha256_update(&sending->hash, (const uint8_t *)bytes, size);
    sending->size += size;
    return upload_write(sending->sandbox, bytes, size, error);
}

static int send_from_host(struct sending *sending, const char *path, int cancel_fd, sandpool_error **error)
{
    AUTO(close_p) int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    while (!is_cancelled(cancel_fd)) {
        char chunk[FRAME_CHUNK];
        ssize_t got = fd < 0 ? -1 : TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk));
        if (got <= 0)
            return got < 0 ? fail_errno(error, "cannot read %s", path) : 0;
        TRY(send_bytes(sending, chunk, (size_t)got, error));
    }
    return fail_cancelled(error);
}

static int send_file(struct job *job, const struct given_file *file, sandpool_error **error)
{
    struct sending sending = {.sandbox = job->lease.sandbox};
    crypto_hash_sha256_init(&sending.hash);
    upload_begin(sending.sandbox, file->name, file->executable);
    int sent = file->host_path ? send_from_host(&sending, file->host_path, job->request->watch.cancel_fd, error)
                               : send_bytes(&sending, file->bytes, file->size, error);
    if (sent < 0)
        upload_abandon(sending.sandbox);
    TRY(sent < 0 ? sent : upload_end(sending.sandbox, file->name, error));
    buffer_append(&job->sent, &(sandpool_file){file->name, sending.size, digest_finish(&sending.hash), NULL},
                  sizeof(sandpool_file));
    return job->sent.failed ? fail_memory(error) : 0;
}

static int send_files(struct job *job, void *unused, sandpool_error **error)
{
    (void)unused;
    buffer_truncate(&job->sent, 0);
    for (size_t i = 0; i < BUFFER_COUNT(&job->request->files, struct given_file); i++)
        TRY(send_file(job, &BUFFER_ITEMS(&job->request->files, struct given_file)[i], error));
    return 0;
}

/* From here on code may have run, so failures go in the result. */
static void execute_and_collect(struct job *job)
{
    struct sandbox *sandbox = job->lease.sandbox;
    sandpool_result *result = job->result;
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    int executed =
        execute_plan(sandbox, job->request, &job->plan, (struct egress_log){trail_connection, job}, result, &cause);
    if (executed < 0)
        result_set_error(result, cause);
    if (result->state_lost && job->request->session)
        result->hint = result_line(
            result, "%s%sThe interpreter was ended, so its variables and imports are lost; the files are kept.",
            result->hint ? result->hint : "", result->hint ? " " : "");
    if (!sandbox->conversation.broken && returned_collect(sandbox, job->request, &job->saver, result, &cause) < 0)
        result_set_file_error(result, cause);
}

static int make_plan(struct job *job, sandpool_error **error)
{
    const sandpool_request *request = job->request;
    job->plan.stateful = request->stateful;
    if (!request->session) {
        TRY(pool_need_profile(job->config, request->tenant, request->profile, &job->plan.profile, error));
        return plan_make(job->config, request, &job->plan, job->result, error);
    }
    TRY(pool_lease_session(job->pool, request->tenant, request->session, request, request->watch.cancel_fd, &job->lease,
                           error));
    const struct profile *profile = job->plan.profile = job->lease.sandbox->profile;
    job->plan.stateful |= job->lease.stateful;
    job->plan.deadline = job->lease.run_deadline;
    if (request->profile && strcasecmp(request->profile, profile->name) != 0)
        return fail(error, SANDPOOL_E_INVALID, "the session has the profile '%s', and a run cannot change that",
                    profile->name);
    if (!tenant_may_use(request->tenant, profile))
        return fail(error, SANDPOOL_E_DENIED, "the tenant may no longer use the profile '%s'; open a new session",
                    profile->name);
    return plan_make(job->lease.config, request, &job->plan, job->result, error);
}

static int run_job(struct job *job, sandpool_error **error)
{
    const sandpool_request *request = job->request;
    TRY(pool_count_request(job->pool, request->tenant, error));
    TRY(make_plan(job, error));
    TRY(verdict_give(job, error));
    if (job->result->status != SANDPOOL_OK || request->check_only)
        return 0;
    TRY(saver_open(&job->saver, request->output_folder, error));
    TRY(job_in_sandbox(job, send_files, NULL, error));
    TRY(trail_start(job, error));
    if (request->started)
        request->started(request->output_context);
    job->lease.run_began = clock_now();
    execute_and_collect(job);
    return 0;
}

int sandpool_run(sandpool_pool *pool, const sandpool_request *request, sandpool_result **result, sandpool_error **error)
{
    AUTO(job_free) struct job job = {pool, pool_hold_config(pool), .request = request};
    AUTO(sandpool_error_free_p) sandpool_error *failure = NULL;
    AUTO(sandpool_error_free_p) sandpool_error *unrecorded = NULL;
    TRY(result_new(&job.result, error));
    job.result->keeps_files = request->keep_files;
    job.result->agent = request->agent ? result_line(job.result, "%s", request->agent) : NULL;
    int64_t start = clock_now();
    int ran = run_job(&job, &failure);
    job.result->duration_us = clock_now() - start;
    /* Whatever a cancel cut short, the cancel is the cause. */
    if (ran < 0 && ran != SANDPOOL_E_GONE && is_cancelled(request->watch.cancel_fd))
        ran = fail_cancelled(&failure);
    trail_end(&job, ran < 0 ? failure : NULL, &unrecorded);
    if (ran < 0) {
        error_set_run(failure, job.result->id.text);
        return fail_with(error, &failure);
    }
    if (unrecorded)
        result_set_file_error(job.result, unrecorded);
    *result = TAKE(job.result);
    return 0;
}
