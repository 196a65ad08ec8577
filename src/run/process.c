#include "run/process.h"

#include "base/text.h"
#include "base/units.h"
#include "policy/surroundings.h"
#include "run/result.h"
#include "session/files.h"
#include "session/find.h"
#include "session/processes.h"
#include "session/records.h"

struct start {
    sandpool_pool *pool;
    const sandpool_request *request;
    struct session *session;
    struct id id;
    struct arena arena;
    struct buffer line;
    struct texts variables;
    sandpool_block block; /* only for its violations */
    int64_t timeout_ms;
    uint64_t number;
};

static void start_free(struct start *start)
{
    session_release(start->session);
    arena_free(&start->arena);
    buffer_free(&start->line);
    buffer_free(&start->block.violations);
}

static int plan(struct start *start, sandpool_error **error)
{
    const sandpool_request *request = start->request;
    if (!request->session || !request->shell_line == !request->argv.items)
        return fail(error, SANDPOOL_E_INVALID, "a process needs a session, and either argv or a shell line");
    if (request->shell_line)
        buffer_append_text(&start->line, request->shell_line);
    for (size_t i = 0; request->argv.items && i < request->argv.count; i++)
        text_append_shell_word(&start->line, request->argv.items[i]);
    if (start->line.failed)
        return fail_memory(error);
    TRY(session_check_path(request->cwd ? request->cwd : "", error));
    TRY(session_find(
        &(struct caller){start->pool, request->tenant, request->session, .cancel_fd = request->watch.cancel_fd},
        &start->session, error));
    const struct profile *profile = start->session->access.profile;
    int64_t longest = profile->session.max_process_time;
    start->timeout_ms = request->timeout_ms ? request->timeout_ms : longest;
    if (!tenant_may_use(request->tenant, profile))
        return fail(error, SANDPOOL_E_DENIED, "the tenant may no longer use the profile '%s'; open a new session",
                    profile->name);
    if (start->timeout_ms > longest)
        return fail(error, SANDPOOL_E_LIMIT,
                    "a timeout of %s is above the %s that profile '%s' allows a process; ask for less, or raise "
                    "session.max_process_time",
                    show_duration(start->timeout_ms).text, show_duration(longest).text, profile->name);
    return 0;
}

static int inspect(void *context, const struct buffer *question, struct buffer *report, sandpool_error **error)
{
    struct start *start = context;
    return process_inspect_python(start->session, config_language(start->session->config, "python"), question->data,
                                  start->request->watch.cancel_fd, report, error);
}

static int check(struct start *start, sandpool_error **error)
{
    const struct profile *profile = start->session->access.profile;
    struct policy_check check = {profile, &start->arena, inspect, .context = start};
    TRY(policy_check_processes(profile, error));
    TRY(policy_check_variables(profile, &start->variables, error));
    /* A profile may allow only one of the two shells. */
    const struct language *shell = config_language(start->session->config, "bash");
    const struct language *other = config_language(start->session->config, "sh");
    shell = !profile_allows(profile, shell) && profile_allows(profile, other) ? other : shell;
    TRY(policy_judge(&check, shell, buffer_text(&start->line), &start->block.violations, error));
    const sandpool_violation *violation = NULL;
    for (size_t i = 0; (violation = sandpool_block_violation(&start->block, i)); i++) {
        metrics_count(&pool_audit(start->pool)->metrics, METRIC_VIOLATIONS, 1,
                      LABELS(violation->rule, violation->denies ? "deny" : "warn"));
        if (violation->denies)
            return fail_named(error, SANDPOOL_E_DENIED, "rejected",
                              "nothing started, because the command breaks the rule '%s': %s", violation->rule,
                              violation->message);
    }
    return 0;
}

static int record(const struct start *start, const sandpool_error *refusal, sandpool_error **error)
{
    const sandpool_request *request = start->request;
    AUTO(config_release_p) const sandpool_config *config = pool_hold_config(start->pool);
    AUTO(record_free) struct audit_record record = {0};
    struct json_writer *json = record_begin(&record, "process");
    if (!json)
        return fail_memory(error);
    json_put_text(json, "id", start->id.text);
    if (start->session) {
        session_put_origin(start->session, json);
    } else {
        json_put_text(json, "tenant", request->tenant ? request->tenant->name : NULL);
        json_put_text(json, "session", request->session);
    }
    json_put_text(json, "agent", request->agent);
    if (start->number)
        json_put_integer(json, "process", (int64_t)start->number);
    json_put_text(json, "sha256", digest_of(buffer_text(&start->line), start->line.size).text);
    if (config->audit.code == CODE_FULL)
        json_put_text(json, "command", buffer_text(&start->line));
    json_put_text(json, "cwd", request->cwd);
    record_put_variables(json, &start->variables);
    json_put_bool(json, "terminal", request->rows > 0);
    json_put_bool(json, "stdin", request->has_open_stdin || request->rows > 0);
    json_open(json, "violations", '[');
    result_put_violations(&start->block, 0, json);
    json_close(json, ']');
    json_put_bool(json, "allowed", !refusal);
    json_put_text(json, "error", refusal ? sandpool_error_message(refusal) : NULL);
    return audit_write(pool_audit(start->pool), config, request->tenant, &record, error);
}

static int start_process(struct start *start, sandpool_process_fn *started, void *context, sandpool_channel **stream,
                         sandpool_error **error)
{
    const sandpool_request *request = start->request;
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    if (pool_count_request(start->pool, request->tenant, &cause) < 0 || plan(start, &cause) < 0 ||
        check(start, &cause) < 0 || process_reserve(start->session, &start->number, &cause) < 0) {
        record(start, cause, NULL);
        return fail_with(error, &cause);
    }
    if (record(start, NULL, &cause) < 0)
        return fail(error, SANDPOOL_E_AUDIT, "nothing started, because %s", sandpool_error_message(cause));
    const struct process_order order = {
        start->id.text,
        buffer_text(&start->line),
        request->argv.items ? &request->argv : NULL,
        request->cwd ? request->cwd : "",
        &start->variables,
        start->timeout_ms,
        request->rows,
        request->columns,
        request->has_open_stdin,
        request->is_ungrouped,
        request->note,
    };
    return session_start_process(start->session, start->number, &order, started, context, stream, error);
}

int run_start_process(sandpool_pool *pool, const sandpool_request *request, sandpool_process_fn *started, void *context,
                      sandpool_channel **stream, sandpool_error **error)
{
    AUTO(start_free) struct start start = {pool, request, .id = id_random(), .variables = request_variables(request)};
    int result = start_process(&start, started, context, stream, error);
    if (result < 0 && error)
        error_set_run(*error, start.id.text);
    return result;
}

static void keep_number(void *number, const sandpool_process *process)
{
    *(uint64_t *)number = process->number;
}

int sandpool_process_start(sandpool_pool *pool, const sandpool_request *request, uint64_t *number,
                           sandpool_channel **channel, sandpool_error **error)
{
    return run_start_process(pool, request, keep_number, number, channel, error);
}
