#include "front/api/processes.h"

#include "base/clock.h"
#include "base/signals.h"
#include "front/api/duplex.h"
#include "front/api/events.h"
#include "front/api/run_body.h"
#include "http/answer.h"
#include "run/process.h"
#include "session/processes.h"
#include "session/streams.h"
#include "wire/duplex.h"

#define SESSION "/v1/sessions/{id}"
#define PROCESS SESSION "/processes/{number}"

static void put_process(void *json, const sandpool_process *process)
{
    json_open(json, NULL, '{');
    json_put_integer(json, "number", (int64_t)process->number);
    json_put_integer(json, "pid", process->pid);
    json_put_text(json, "command", process->command);
    json_put_text(json, "cwd", process->cwd);
    json_put_bool(json, "terminal", process->has_terminal);
    if (process->is_running) {
        json_put_text(json, "status", "running");
        json_put_text(json, "exit_code", NULL);
        json_put_text(json, "signal", NULL);
    } else {
        events_put_exit(json, &process->exit);
    }
    json_close(json, '}');
}

static int serve_start(struct call *call, sandpool_error **error)
{
    AUTO(sandpool_request_free_p) sandpool_request *request = NULL;
    AUTO(sandpool_channel_close_p) sandpool_channel *channel = NULL;
    AUTO(json_answer_free) struct json_answer document = {0};
    bool is_followed = duplex_is_wanted(call) || events_are_wanted(call);
    TRY(call_new_request(call, &request, error));
    TRY(process_body_read(&call->body, request, error));
    TRY(sandpool_request_set_session(request, call->session, error));
    TRY(answer_begin(&document, error));
    TRY(is_followed ? call_claim_stream(call, error) : 0);
    TRY(run_start_process(call->pool, request, put_process, &document.json, is_followed ? &channel : NULL, error));
    if (!is_followed)
        return answer_end(call, MHD_HTTP_CREATED, &document, error);
    if (!json_finish(&document.json))
        return fail_memory(error);
    return (duplex_is_wanted(call) ? duplex_serve : events_follow)(call, &channel, document.bytes.data, error);
}

static int serve_list(struct call *call, sandpool_error **error)
{
    const struct caller caller = call_caller(call);
    AUTO(json_answer_free) struct json_answer document = {0};
    TRY(answer_begin(&document, error));
    json_open(&document.json, NULL, '{');
    json_open(&document.json, "processes", '[');
    TRY(process_list(&caller, put_process, &document.json, error));
    json_close(&document.json, ']');
    json_close(&document.json, '}');
    return answer_end(call, MHD_HTTP_OK, &document, error);
}

static int answer_process(struct call *call, int64_t deadline, sandpool_error **error)
{
    AUTO(json_answer_free) struct json_answer document = {0};
    struct caller caller;
    TRY(call_waiting_caller(call, &caller, error));
    TRY(answer_begin(&document, error));
    TRY(process_wait(&caller, call->number, deadline, put_process, &document.json, error));
    return answer_end(call, MHD_HTTP_OK, &document, error);
}

static int serve_describe(struct call *call, sandpool_error **error)
{
    return answer_process(call, 0, error);
}

static int serve_wait(struct call *call, sandpool_error **error)
{
    TRY(body_finish(&call->body, (const struct body_field[]){{"timeout", json_type_double, false}, {0}}, error));
    json_object *timeout = json_object_object_get(call->body.value, "timeout");
    if (timeout && !(json_object_get_double(timeout) >= 0))
        return fail(error, SANDPOOL_E_INVALID, "'timeout' is a number of seconds, from 0");
    return answer_process(call, clock_after_seconds(timeout ? json_object_get_double(timeout) : -1), error);
}

static int serve_terminate(struct call *call, sandpool_error **error)
{
    const struct caller caller = call_caller(call);
    TRY(process_terminate(&caller, call->number, error));
    return answer_process(call, 0, error);
}

static int serve_output(struct call *call, sandpool_error **error)
{
    const struct caller caller = call_caller(call);
    AUTO(sandpool_channel_close_p) sandpool_channel *channel = NULL;
    uint64_t position = 0;
    TRY(call_number_parameter(call, "position", &position, error));
    TRY(call_claim_stream(call, error));
    TRY(process_attach(&caller, call->number, position, true, &channel, error));
    return (duplex_is_wanted(call) ? duplex_serve : events_follow)(call, &channel, NULL, error);
}

static int serve_input(struct call *call, sandpool_error **error)
{
    AUTO(sandpool_channel_close_p) sandpool_channel *channel = NULL;
    struct caller caller;
    const sandpool_event *event = NULL;
    const void *bytes = NULL;
    bool closes = false;
    TRY(call_flag_parameter(call, "close", &closes, error));
    TRY(call_waiting_caller(call, &caller, error));
    TRY(process_attach(&caller, call->number, 0, false, &channel, error));
    for (ssize_t size = 0; (size = call_read(call, &bytes, error)) != 0;) {
        TRY(size < 0 ? (int)size : stream_write(channel, bytes, (size_t)size, caller.cancel_fd, error));
        TRY(stream_take(channel, &event, error));
    }
    TRY(stream_end_input(channel, closes, error));
    TRY(stream_read(channel, INT64_MAX, caller.cancel_fd, &event, error));
    return answer_empty(call, error);
}

static int serve_signal(struct call *call, sandpool_error **error)
{
    const struct caller caller = call_caller(call);
    TRY(body_end(&call->body, error));
    json_object *number = json_member(call->body.value, "signal", json_type_int);
    TRY(body_finish(&call->body,
                    (const struct body_field[]){{"signal", number ? json_type_int : json_type_string, true}, {0}},
                    error));
    TRY(process_signal(
        &caller, call->number,
        number ? json_object_get_int64(number) : signal_named(json_member_text(call->body.value, "signal")), error));
    return answer_empty(call, error);
}

static int serve_resize(struct call *call, sandpool_error **error)
{
    const struct caller caller = call_caller(call);
    TRY(body_finish(&call->body, terminal_fields, error));
    TRY(process_resize(&caller, call->number, json_member_integer(call->body.value, "rows", 0),
                       json_member_integer(call->body.value, "columns", 0), error));
    return answer_empty(call, error);
}

static int serve_port(struct call *call, sandpool_error **error)
{
    AUTO(sandpool_channel_close_p) sandpool_channel *channel = NULL;
    struct caller caller;
    if (!duplex_is_wanted(call))
        return fail(error, SANDPOOL_E_INVALID,
                    "this route needs 'Upgrade: " DUPLEX_PROTOCOL
                    "'; 'sandpool session forward' gives a local port for it");
    TRY(call_waiting_caller(call, &caller, error));
    TRY(call_claim_stream(call, error));
    TRY(session_connect(&caller, call->number > UINT16_MAX ? 0 : (unsigned)call->number, &channel, error));
    return duplex_serve(call, &channel, NULL, error);
}

const struct route process_routes[] = {
    {"POST", SESSION "/processes", serve_start, .starts_work = true},
    {"GET", SESSION "/processes", .serve = serve_list},
    {"GET", PROCESS, .serve = serve_describe},
    {"DELETE", PROCESS, .serve = serve_terminate},
    {"GET", PROCESS "/output", .serve = serve_output},
    {"POST", PROCESS "/input", serve_input, .reads_body = true, .may_wait = true},
    {"POST", PROCESS "/wait", serve_wait, .may_wait = true},
    {"POST", PROCESS "/signal", .serve = serve_signal},
    {"POST", PROCESS "/resize", .serve = serve_resize},
    {"GET", SESSION "/ports/{number}", .serve = serve_port},
    {0},
};
