/* The table of routes, and those that only pass a call on. */
#include "base/text.h"
#include "run/result.h"
#include "run/trail.h"
#include "server/events.h"
#include "server/routing.h"
#include "server/run_body.h"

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
    if (strcasestr(call_header(call, MHD_HTTP_HEADER_ACCEPT), "text/event-stream"))
        return events_run(call, TAKE(request), error);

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
    AUTO(sandpool_request_free_p) sandpool_request *hang_up = NULL;
    const char *profile = NULL;
    struct id id;
    TRY(body_finish(
        &call->body,
        (const struct body_field[]){{"profile", json_type_string, false}, {"stateful", json_type_boolean, false}, {0}},
        error));
    TRY(body_name(call->body.value, "profile", &profile, error));
    bool stateful = json_object_get_boolean(json_member(call->body.value, "stateful", json_type_boolean));
    TRY(call_new_request(call, &hang_up, error));
    int opened = pool_open_session(call->pool, call->tenant, (struct session_options){profile, stateful, NULL},
                                   hang_up->watch.cancel_fd, &id, error);
    /* A client that keeps its connection would never reach the other daemons' room. */
    if (opened == SANDPOOL_E_BUSY && routing_hand_over_body(call)) {
        sandpool_error_free(TAKE(*error));
        return relay_answer(call, error);
    }
    TRY(opened);
    snprintf(call->session, sizeof call->session, "%s", id.text);
    return answer_one_text(call, MHD_HTTP_CREATED, "id", id.text, error);
}

/* An admin lists and closes sessions as the owner does. */
static const struct tenant *overseer(const struct call *call)
{
    return call->tenant && call->tenant->admin ? NULL : call->tenant;
}

static int serve_list_sessions(struct call *call, sandpool_error **error)
{
    AUTO(json_answer_free) struct json_answer document = {0};
    TRY(answer_begin(&document, error));
    json_open(&document.json, NULL, '{');
    pool_list_sessions(call->pool, overseer(call), &document.json);
    json_close(&document.json, '}');
    return answer_end(call, MHD_HTTP_OK, &document, error);
}

static int serve_close_session(struct call *call, sandpool_error **error)
{
    TRY(pool_close_session(call->pool, overseer(call), call->session, error));
    return answer_empty(call, error);
}

static int interrupt(struct call *call, bool restart, sandpool_error **error)
{
    TRY(body_finish(&call->body, no_fields, error));
    TRY(pool_interrupt_session(call->pool, call->tenant, call->session, restart, error));
    return answer_empty(call, error);
}

static int serve_cancel(struct call *call, sandpool_error **error)
{
    return interrupt(call, false, error);
}

static int serve_restart(struct call *call, sandpool_error **error)
{
    return interrupt(call, true, error);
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
    bool pull = json_object_get_boolean(json_member(call->body.value, "pull", json_type_boolean));
    int own = pool_rotate(call->pool, call->tenant, profile, pull, error);
    bool all = json_object_get_boolean(json_member(call->body.value, "all", json_type_boolean));
    int others = all ? routing_tell_all(call, own < 0 ? NULL : error) : 0;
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
    json_close(&document.json, '}');
    return answer_end(call, MHD_HTTP_OK, &document, error);
}

static int serve_metrics(struct call *call, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer text = {0};
    trail_write_metrics(call->pool, &text);
    return answer(call, MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8",
                  text.failed ? NULL : MHD_create_response_from_buffer(text.size, text.data, MHD_RESPMEM_MUST_COPY),
                  error);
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

static const struct route routes[] = {
    {"POST", "/v1/run", serve_run, .starts_work = true},
    {"POST", SESSION "/run", serve_run, .starts_work = true},
    {"POST", "/v1/check", serve_check, .starts_work = true},
    {"GET", "/v1/sessions", .serve = serve_list_sessions},
    {"POST", "/v1/sessions", serve_open_session, .is_recorded = true, .starts_work = true},
    {"DELETE", SESSION, serve_close_session, .is_recorded = true},
    {"POST", SESSION "/cancel", serve_cancel, .is_recorded = true},
    {"POST", SESSION "/restart", serve_restart, .is_recorded = true},
    {"GET", SESSION "/files", .serve = serve_list_files},
    {"GET", SESSION "/files/{path}", serve_download, .is_recorded = true},
    {"PUT", SESSION "/files/{path}", serve_upload, .begin_upload = begin_upload},
    {"DELETE", SESSION "/files/{path}", serve_delete_file, .is_recorded = true},
    {"POST", "/v1/rotate", serve_rotate, .access = ACCESS_ADMIN, .starts_work = true},
    {"GET", "/v1/status", serve_status, .access = ACCESS_ADMIN},
    {"GET", "/metrics", serve_metrics, .access = ACCESS_METRICS},
    {"GET", "/healthz", serve_health, .access = ACCESS_PUBLIC},
    {"GET", "/readyz", serve_readiness, .access = ACCESS_PUBLIC, .starts_work = true},
    {0},
};

struct match {
    const char *session, *path;
};

static bool matches(const char *pattern, const char *url, struct match *match)
{
    while (*pattern && *url) {
        if (text_equal(pattern, "{path}")) {
            match->path = url;
            return true;
        }
        if (text_starts_with(pattern, "{id}") && *url != '/') {
            match->session = url;
            pattern += strlen("{id}");
            url += strcspn(url, "/");
        } else if (*pattern++ != *url++) {
            return false;
        }
    }
    return !*pattern && !*url;
}

int route_find(struct call *call, const char *method, const char *url, sandpool_error **error)
{
    const struct route *table = text_starts_with(url, "/azure/") ? azure_routes
                                : text_starts_with(url, "/mcp")  ? mcp_routes
                                                                 : routes;
    for (size_t i = 0; table[i].method && !call->route; i++) {
        struct match match = {.session = ""};
        if (!matches(table[i].pattern, url, &match))
            continue;
        if (!text_equal(table[i].method, method) && !(table[i].access == ACCESS_PUBLIC && text_equal(method, "HEAD"))) {
            buffer_append_listed(&call->allowed, table[i].method);
            continue;
        }
        snprintf(call->session, sizeof call->session, "%.*s", (int)strcspn(match.session, "/"), match.session);
        if (match.path && !(call->path = strdup(match.path)))
            return fail_memory(error);
        call->route = &table[i];
    }
    return 0;
}
