/* The one path that every request takes: plan, get a sandbox, send the input, execute, collect. */
#include "base/clock.h"
#include "pool/pool.h"
#include "run/execute.h"
#include "run/returned.h"

#include <fcntl.h>

static int send_file(struct sandbox *sandbox, const struct given_file *file, int cancel_fd, sandpool_error **error)
{
    AUTO(close_p) int fd = file->host_path ? open(file->host_path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    if (file->host_path && fd < 0)
        return fail_errno(error, "cannot read %s", file->host_path);
    return sandbox_put_file(sandbox, file->name, file->executable, (struct payload){file->bytes, file->size, fd},
                            cancel_fd, error);
}

static int send_input(struct sandbox *sandbox, const sandpool_request *request, sandpool_error **error)
{
    for (size_t i = 0; i < BUFFER_COUNT(&request->files, struct given_file); i++)
        TRY(send_file(sandbox, &BUFFER_ITEMS(&request->files, struct given_file)[i], request->watch.cancel_fd, error));
    if (!request->has_stdin)
        return 0;
    return sandbox_put_stdin(sandbox, (struct payload){request->stdin_bytes.data, request->stdin_bytes.size, -1},
                             error);
}

/* From here on code may have run, so failures go in the result. */
static void execute_and_collect(struct sandbox *sandbox, const sandpool_request *request, const struct plan *plan,
                                int folder, sandpool_result *result)
{
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    int executed = execute_plan(sandbox, request, plan, result, &cause);
    if (executed != SANDPOOL_E_CANCELLED && !sandbox->conversation.broken)
        returned_collect(sandbox, request, folder, result, cause ? NULL : &cause);
    /* A file that did not come back must not hide how the code itself failed. */
    if (cause && executed == 0 && result->status != SANDPOOL_OK)
        result->error = result_line(result, "%s", sandpool_error_message(cause));
    else if (cause)
        result_set_error(result, cause);
}

static int run_plan(sandpool_pool *pool, const sandpool_request *request, const struct plan *plan,
                    sandpool_result *result, sandpool_error **error)
{
    int64_t start = clock_now();
    AUTO(close_p) int folder = -1;
    AUTO(sandbox_destroy_p) struct sandbox *sandbox = NULL;
    TRY(returned_open_folder(request, &folder, error));
    TRY(pool_acquire(pool, plan->profile, &request->watch, &sandbox, error));
    TRY(send_input(sandbox, request, error));
    execute_and_collect(sandbox, request, plan, folder, result);
    result->duration_us = clock_now() - start;
    return 0;
}

int sandpool_run(sandpool_pool *pool, const sandpool_request *request, sandpool_result **result, sandpool_error **error)
{
    AUTO(sandpool_result_free_p) sandpool_result *made = NULL;
    AUTO(plan_free) struct plan plan = {0};
    TRY(result_new(&made, error));
    made->keeps_files = request->keep_files;
    made->agent = request->agent ? result_line(made, "%s", request->agent) : NULL;
    TRY(plan_make(pool_config(pool), request, &plan, made, error));
    int ran = plan.steps.size > 0 ? run_plan(pool, request, &plan, made, error) : 0;
    /* Whatever a cancel cut short, the cancel is the cause. */
    if (ran < 0)
        return is_cancelled(request->watch.cancel_fd) ? fail_cancelled(error) : ran;
    *result = TAKE(made);
    return 0;
}
