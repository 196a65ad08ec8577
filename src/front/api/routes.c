#include "front/api/routes.h"

#include "cluster/routing.h"
#include "front/api/audit.h"
#include "front/api/events.h"
#include "front/api/run_body.h"
#include "http/answer.h"
#include "run/records.h"
#include "run/result.h"
#include "run/surroundings.h"
#include "session/listing.h"
#include "session/sessions.h"

static const struct body_field no_fields[] = {{0}};

static int run_or_check(struct call *call, bool check_only, sandpool_error **error)
{
    AUTO(sandpool_request_free_p) sandpool_request *request = NULL;
    TRY(call_new_request(call, &request, error));
    TRY(run_body_read(&call->body, request, error));
    body_free(&call->body);
    request->check_only = check_only;
    if (*call->session)
        TRY(sandpool_request_set_session(request, call->session, error));
    else
        sandpool_request_keep_files(request);
    if (events_are_wanted(call))
        return events_run(call, request, error);

    AUTO(sandpool_result_free_p) sandpool_result *result = NULL;
    AUTO(json_answer_free) struct json_answer document = {0};
    TRY(answer_begin(&document, error));
    TRY(sandpool_run(call->pool, request, &result, error));
    result_put_json(result, &document.json);
    return answer_end(call, MHD_HTTP_OK, &document, error);
}

static int serve_run(struct call *call, sandpool_error **error)
{
    return run_or_check(call, false, error);
}

static int serve_check(struct call *call, sandpool_error **error)
{
    return run_or_check(call, true, error);
}

static int serve_open_session(struct call *call, sandpool_error **error)
{
    AUTO(sandpool_request_free_p) sandpool_request *request = NULL;
    struct caller caller = call_caller(call);
    struct id id;
    TRY(call_new_request(call, &request, error));
    TRY(session_body_read(&call->body, request, error));
    TRY(request->session_name ? routing_pass_on_body(call, request->session_name, error) : 0);
    if (call->answered)
        return 0;
    caller.cancel_fd = request->watch.cancel_fd;
    int opened = request_open_session(&caller, request, &id, error);
    if (opened == SANDPOOL_E_BUSY && routing_hand_over_opening(call, request->session_name))
        return 0;
    TRY(opened);
    return answer_one_text(call, opened ? MHD_HTTP_CREATED : MHD_HTTP_OK, "id", id.text, error);
}

static int serve_list_sessions(struct call *call, sandpool_error **error)
{
    const struct caller caller = call_caller(call);
    AUTO(json_answer_free) struct json_answer document = {0};
    uint64_t limit = 0;
    TRY(call_number_parameter(call, "limit", &limit, error));
    TRY(answer_begin(&document, error));
    json_open(&document.json, NULL, '{');
    TRY(sessions_describe(&caller, call_parameter(call, "after"), limit, &document.json, error));
    json_close(&document.json, '}');
    return answer_end(call, MHD_HTTP_OK, &document, error);
}

int api_serve_description(struct call *call, sandpool_error **error)
{
    const struct caller caller = call_caller(call);
    AUTO(json_answer_free) struct json_answer document = {0};
    TRY(answer_begin(&document, error));
    TRY(session_describe(&caller, &document.json, error));
    return answer_end(call, MHD_HTTP_OK, &document, error);
}

static int serve_close_session(struct call *call, sandpool_error **error)
{
    const struct caller caller = call_caller(call);
    TRY(session_close(&caller, error));
    return answer_empty(call, error);
}

static int serve_cancel(struct call *call, sandpool_error **error)
{
    const struct caller caller = call_caller(call);
    TRY(body_finish(&call->body, no_fields, error));
    TRY(session_cancel(&caller, error));
    return answer_empty(call, error);
}

static int serve_restart(struct call *call, sandpool_error **error)
{
    struct caller caller;
    TRY(body_finish(&call->body, no_fields, error));
    TRY(call_waiting_caller(call, &caller, error));
    TRY(session_restart(&caller, error));
    return answer_empty(call, error);
}

static int serve_rotate(struct call *call, sandpool_error **error)
{
    const char *profile = NULL;
    TRY(body_finish(&call->body,
                    (const struct body_field[]){{"profile", json_type_string, false},
                                                {"pull", json_type_boolean, false},
                                                {"all", json_type_boolean, false},
                                                {0}},
                    error));
    TRY(body_name(call->body.value, "profile", &profile, error));
    bool pull = json_member_flag(call->body.value, "pull");
    int own = pool_rotate(call->pool, call->tenant, profile, pull, error);
    bool all = json_member_flag(call->body.value, "all");
    int others = all ? routing_tell_all(call, READY_DAEMONS, own < 0 ? NULL : error) : 0;
    TRY(own < 0 ? own : others);
    return answer_one_text(call, MHD_HTTP_OK, "status", "ok", error);
}

static int serve_status(struct call *call, sandpool_error **error)
{
    AUTO(json_answer_free) struct json_answer document = {0};
    TRY(answer_begin(&document, error));
    json_open(&document.json, NULL, '{');
    json_put_bool(&document.json, "draining", call->draining);
    pool_describe(call->pool, &document.json);
    sessions_describe_live(&(struct caller){.pool = call->pool}, &document.json);
    json_close(&document.json, '}');
    return answer_end(call, MHD_HTTP_OK, &document, error);
}

static int serve_metrics(struct call *call, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer text = {0};
    run_write_metrics(call->pool, &text);
    return answer_bytes(call, "text/plain; version=0.0.4; charset=utf-8", &text, error);
}

static int serve_health(struct call *call, sandpool_error **error)
{
    return answer_one_text(call, MHD_HTTP_OK, "status", "ok", error);
}

static int serve_readiness(struct call *call, sandpool_error **error)
{
    if (!pool_is_ready(call->pool))
        return fail(error, SANDPOOL_E_ENGINE, "the default profile has no sandbox yet; 'sandpool status' says more");
    return serve_health(call, error);
}

#define SESSION "/v1/sessions/{id}"

const struct route api_routes[] = {
    {"POST", "/v1/run", serve_run, .starts_work = true},
    {"POST", SESSION "/run", serve_run, .starts_work = true},
    {"POST", "/v1/check", serve_check, .starts_work = true},
    {"GET", "/v1/sessions", .serve = serve_list_sessions},
    {"POST", "/v1/sessions", serve_open_session, .starts_work = true},
    {"GET", SESSION, .serve = api_serve_description},
    {"DELETE", SESSION, .serve = serve_close_session},
    {"POST", SESSION "/cancel", .serve = serve_cancel},
    {"POST", SESSION "/restart", .serve = serve_restart},
    {"POST", "/v1/rotate", serve_rotate, .access = ACCESS_ADMIN, .starts_work = true},
    {"GET", "/v1/status", serve_status, .access = ACCESS_ADMIN},
    {"GET", "/v1/audit", api_serve_audit, .may_wait = true},
    {"GET", "/metrics", serve_metrics, .access = ACCESS_METRICS},
    {"GET", "/healthz", serve_health, .access = ACCESS_PUBLIC},
    {"GET", "/readyz", serve_readiness, .access = ACCESS_PUBLIC, .starts_work = true},
    {0},
};
