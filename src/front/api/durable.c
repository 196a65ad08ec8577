#include "front/api/durable.h"

#include "front/api/files.h"
#include "front/api/routes.h"
#include "http/answer.h"
#include "run/surroundings.h"
#include "session/copies.h"
#include "session/durable.h"
#include "session/snapshots.h"

#include <sandpool/session.h>

#define SESSION "/v1/sessions/{id}"

static const struct body_field no_fields[] = {{0}};

static int act_and_describe(struct call *call, int (*act)(const struct caller *, sandpool_error **),
                            sandpool_error **error)
{
    struct caller caller;
    TRY(body_finish(&call->body, no_fields, error));
    TRY(call_waiting_caller(call, &caller, error));
    TRY(act(&caller, error));
    return api_serve_description(call, error);
}

static int pause_whole(const struct caller *caller, sandpool_error **error)
{
    return session_pause(caller, false, error);
}

static int serve_pause(struct call *call, sandpool_error **error)
{
    return act_and_describe(call, pause_whole, error);
}

static int serve_park(struct call *call, sandpool_error **error)
{
    return act_and_describe(call, session_park_now, error);
}

static int serve_resume(struct call *call, sandpool_error **error)
{
    return act_and_describe(call, session_resume, error);
}

static int serve_checkpoint(struct call *call, sandpool_error **error)
{
    AUTO(json_answer_free) struct json_answer document = {0};
    struct caller caller;
    TRY(body_finish(&call->body, no_fields, error));
    TRY(call_waiting_caller(call, &caller, error));
    int has_written = session_checkpoint(&caller, error);
    TRY(has_written < 0 ? has_written : answer_begin(&document, error));
    json_open(&document.json, NULL, '{');
    json_put_bool(&document.json, "written", has_written);
    if (has_written == SAVED_WITHOUT_VARIABLES)
        json_put_text(
            &document.json, "warning",
            "it has the files, but Python's variables could not be pickled within limits.memory and limits.timeout");
    json_close(&document.json, '}');
    return answer_end(call, MHD_HTTP_OK, &document, error);
}

static int serve_fork(struct call *call, sandpool_error **error)
{
    AUTO(json_answer_free) struct json_answer document = {0};
    struct id ids[MOST_FORKS];
    struct caller caller;
    TRY(body_finish(&call->body, (const struct body_field[]){{"count", .type = json_type_int}, {0}}, error));
    TRY(call_waiting_caller(call, &caller, error));
    TRY(answer_begin(&document, error));
    size_t count = (size_t)json_member_integer(call->body.value, "count", 1);
    TRY(session_fork_all(&caller, ids, count, error));
    json_open(&document.json, NULL, '{');
    json_open(&document.json, "ids", '[');
    for (size_t i = 0; i < count; i++)
        json_put_text(&document.json, NULL, ids[i].text);
    json_close(&document.json, ']');
    json_close(&document.json, '}');
    return answer_end(call, MHD_HTTP_CREATED, &document, error);
}

static int serve_snapshot(struct call *call, sandpool_error **error)
{
    struct snapshot_order order = {0};
    struct caller caller;
    struct id id;
    TRY(body_finish(&call->body, (const struct body_field[]){{"name", .type = json_type_string}, {0}}, error));
    TRY(body_name(call->body.value, "name", &order.name, error));
    TRY(call_waiting_caller(call, &caller, error));
    TRY(snapshot_create(&caller, order, &id, error));
    return answer_one_text(call, MHD_HTTP_CREATED, "id", id.text, error);
}

static bool put_snapshot(void *json, const struct snapshot_facts *facts)
{
    json_open(json, NULL, '{');
    json_put_text(json, "id", facts->id);
    json_put_text(json, "name", facts->name);
    json_put_text(json, "session", facts->session);
    json_put_text(json, "profile", facts->profile);
    files_put_time_ms(json, "created", facts->made_ms);
    json_put_integer(json, "size", facts->size);
    json_close(json, '}');
    return false;
}

static int serve_list_snapshots(struct call *call, sandpool_error **error)
{
    const struct caller caller = call_caller(call);
    AUTO(json_answer_free) struct json_answer document = {0};
    TRY(answer_begin(&document, error));
    json_open(&document.json, NULL, '{');
    json_open(&document.json, "snapshots", '[');
    TRY(snapshots_list(&caller, "", put_snapshot, &document.json, error));
    json_close(&document.json, ']');
    json_close(&document.json, '}');
    return answer_end(call, MHD_HTTP_OK, &document, error);
}

static int serve_delete_snapshot(struct call *call, sandpool_error **error)
{
    const struct caller caller = call_caller(call);
    TRY(snapshot_delete(&caller, call->path, error));
    return answer_empty(call, error);
}

static int serve_export(struct call *call, sandpool_error **error)
{
    struct caller caller;
    TRY(call_waiting_caller(call, &caller, error));
    TRY(session_export(
        &caller, (struct byte_sink){files_send_piece, &(struct attachment){call, "application/octet-stream"}}, error));
    exchange_end_writing(call->exchange);
    return 0;
}

static int serve_import(struct call *call, sandpool_error **error)
{
    AUTO(sandpool_request_free_p) sandpool_request *request = NULL;
    const char *name = call_parameter(call, "name");
    const char *profile = call_parameter(call, "profile");
    struct caller caller;
    struct id id;
    TRY(call_new_request(call, &request, error));
    TRY(*name ? sandpool_request_set_session_name(request, name, error) : 0);
    TRY(*profile ? sandpool_request_set_profile(request, profile, error) : 0);
    TRY(call_waiting_caller(call, &caller, error));
    TRY(session_import(&caller, request_session_options(request), (struct byte_source){files_receive_piece, call}, &id,
                       error));
    return answer_one_text(call, MHD_HTTP_CREATED, "id", id.text, error);
}

static int serve_collect(struct call *call, sandpool_error **error)
{
    AUTO(json_answer_free) struct json_answer document = {0};
    TRY(body_finish(&call->body, no_fields, error));
    TRY(answer_begin(&document, error));
    json_open(&document.json, NULL, '{');
    TRY(sessions_collect(call->pool, &document.json, error));
    json_close(&document.json, '}');
    return answer_end(call, MHD_HTTP_OK, &document, error);
}

const struct route durable_routes[] = {
    {"POST", SESSION "/checkpoint", serve_checkpoint, .may_wait = true},
    {"POST", SESSION "/pause", serve_pause, .may_wait = true},
    {"POST", SESSION "/park", serve_park, .may_wait = true},
    {"POST", SESSION "/resume", serve_resume, .starts_work = true},
    {"POST", SESSION "/fork", serve_fork, .starts_work = true},
    {"POST", SESSION "/snapshots", serve_snapshot, .may_wait = true},
    {"GET", SESSION "/export", serve_export, .may_wait = true},
    {"POST", "/v1/import", serve_import, .reads_body = true, .starts_work = true},
    {"GET", "/v1/snapshots", serve_list_snapshots, .may_wait = true},
    {"DELETE", "/v1/snapshots/{path}", .serve = serve_delete_snapshot},
    {"POST", "/v1/gc", serve_collect, .access = ACCESS_ADMIN, .starts_work = true},
    {0},
};
