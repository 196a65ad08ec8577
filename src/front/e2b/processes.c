/* The service process.Process. Its clients know a process by its pid in the sandbox. */
#include "session/processes.h"
#include "base/clock.h"
#include "base/signals.h"
#include "base/text.h"
#include "front/api/run_body.h"
#include "front/e2b/errors.h"
#include "front/e2b/routes.h"
#include "front/e2b/rpc.h"
#include "http/answer.h"
#include "http/follower.h"
#include "run/process.h"
#include "session/streams.h"
#include "wire/channels.h"

#include <signal.h>
#include <sys/param.h>

#define SERVICE "/process.Process/"

struct choice {
    int64_t pid;
    const char *tag; /* or "" */
    uint64_t number; /* 0 until it is found */
    bool has_terminal, is_running;
};

struct process_follower {
    struct follower follower;
    bool has_terminal;
};

static void note_process(void *context, const sandpool_process *process)
{
    *(struct choice *)context = (struct choice){process->pid, ((struct choice *)context)->tag, process->number,
                                                process->has_terminal, process->is_running};
}

static void consider(void *context, const sandpool_process *process)
{
    struct choice *choice = context;
    AUTO(json_object_put_p) json_object *note = *choice->tag ? json_tokener_parse(process_note(process)) : NULL;
    bool matches = *choice->tag ? text_equal(json_member_text(note, "tag"), choice->tag) : process->pid == choice->pid;
    if (matches && (process->is_running || !choice->is_running))
        note_process(choice, process);
}

static int choose(const struct visit *visit, json_object *message, bool must_run, struct choice *choice,
                  sandpool_error **error)
{
    json_object *selector = json_member(message, "process", json_type_object);
    *choice = (struct choice){json_member_integer(selector, "pid", 0), .tag = json_member_text(selector, "tag")};
    TRY(process_list(&visit->caller, consider, choice, error));
    return choice->number && (choice->is_running || !must_run)
               ? 0
               : fail_named(error, SANDPOOL_E_NOT_FOUND, "process_not_found", "no process with that %s is running",
                            *choice->tag ? "tag" : "pid");
}

static void put_start(struct json_writer *json, const void *choice)
{
    json_open(json, "event", '{');
    json_open(json, "start", '{');
    json_put_integer(json, "pid", ((const struct choice *)choice)->pid);
    json_close(json, '}');
    json_close(json, '}');
}

static void put_exit(struct json_writer *json, const sandpool_exit *exit)
{
    char status[64];
    if (exit->signal)
        snprintf(status, sizeof status, "signal: %s",
                 exit->status == SANDPOOL_OUT_OF_MEMORY ? "killed at the memory limit"
                 : exit->signal == SIGKILL              ? "killed"
                                                        : strsignal(exit->signal));
    else
        snprintf(status, sizeof status, "exit status %d", exit->code);
    json_open(json, "end", '{');
    json_put_integer(json, "exitCode", exit->signal ? -1 : exit->code);
    json_put_bool(json, "exited", !exit->signal);
    json_put_text(json, "status", status);
    if (exit->code)
        json_put_text(json, "error", status);
    json_close(json, '}');
}

struct happening {
    const sandpool_event *event;
    bool has_terminal;
};

static void put_event(struct json_writer *json, const void *context)
{
    const struct happening *happening = context;
    const sandpool_event *event = happening->event;
    const char *stream = happening->has_terminal ? "pty" : event->kind == SANDPOOL_EVENT_STDERR ? "stderr" : "stdout";
    json_open(json, "event", '{');
    if (event->kind == SANDPOOL_EVENT_EXIT) {
        put_exit(json, &event->exit);
    } else {
        json_open(json, "data", '{');
        json_put_base64(json, stream, event->bytes, event->size);
        json_close(json, '}');
    }
    json_close(json, '}');
}

static void translate(struct follower *follower, const sandpool_event *event, const sandpool_error *cause)
{
    AUTO(sandpool_error_free_p) sandpool_error *timeout = NULL;
    bool has_exited = event && event->kind == SANDPOOL_EVENT_EXIT;
    if (has_exited && event->exit.status == SANDPOOL_TIMEOUT)
        (void)fail_named(&timeout, SANDPOOL_E_LIMIT, "deadline_exceeded", "the command was ended at its timeout");
    else if (event && event->kind != SANDPOOL_EVENT_END)
        envelope_write(&follower->text, 0, put_event,
                       &(struct happening){event, ((struct process_follower *)follower)->has_terminal});
    if ((follower->has_ended |= has_exited))
        envelope_write(&follower->text, ENVELOPE_IS_LAST, e2b_put_stream_end, timeout ? timeout : cause);
}

static int follow(struct call *call, const struct choice *choice, sandpool_channel **channel, int64_t deadline,
                  sandpool_error **error)
{
    static const char keepalive[] = "\0\0\0\0\x1a{\"event\":{\"keepalive\":{}}}";
    struct process_follower *own = malloc(sizeof *own);
    if (!own)
        return fail_memory(error);
    *own = (struct process_follower){{.translate = translate, .deadline = deadline}, choice->has_terminal};
    envelope_write(&own->follower.text, 0, put_start, choice);
    const struct stream_order order = {MHD_SIZE_UNKNOWN, .heartbeat = keepalive, .heartbeat_size = sizeof keepalive - 1,
                                       .is_endless = !call->route->starts_work};
    return follower_answer(call, &own->follower, channel, ENVELOPE_TYPE, order, error);
}

static int read_size(json_object *message, int64_t *rows, int64_t *columns, sandpool_error **error)
{
    json_object *size = json_member(json_member(message, "pty", json_type_object), "size", json_type_object);
    *rows = json_member_integer(size, "rows", 24);
    *columns = json_member_integer(size, "cols", 80);
    return process_check_size(*rows, *columns, error);
}

/* What List gives back of a process. */
static void put_note(struct json_writer *json, const void *context)
{
    json_object *message = (json_object *)context;
    json_object *config = json_member(message, "process", json_type_object);
    static const struct body_field fields[] = {{"cmd", .type = json_type_string},
                                               {"args", .type = json_type_array},
                                               {"envs", .type = json_type_object},
                                               {"cwd", .type = json_type_string}};
    json_open(json, "config", '{');
    for (size_t i = 0; i < COUNT(fields); i++) {
        json_object *value = json_member(config, fields[i].name, fields[i].type);
        const char *text = value ? json_object_to_json_string_ext(value, JSON_C_TO_STRING_PLAIN) : NULL;
        if (text)
            json_put_literal(json, fields[i].name, text);
    }
    json_close(json, '}');
    if (*json_member_text(message, "tag"))
        json_put_format(json, "tag", "%.256s", json_member_text(message, "tag"));
}

static int read_start(const struct visit *visit, json_object *message, sandpool_request *request,
                      sandpool_error **error)
{
    json_object *config = json_member(message, "process", json_type_object);
    json_object *wants_stdin = json_member(message, "stdin", json_type_boolean);
    const char *program = NULL;
    AUTO(buffer_free) struct buffer cwd = {0};
    int64_t rows = 0;
    int64_t columns = 0;
    TRY(body_name(config, "cmd", &program, error));
    TRY(argv_read(program ? program : "", json_member(config, "args", json_type_array), request, error));
    TRY(variables_read(config, "envs", request, error));
    if (strlen(json_member_text(config, "cwd")) >= PATH_MAX)
        return fail(error, SANDPOOL_E_INVALID, "cwd may have at most %d bytes", PATH_MAX - 1);
    TRY(visit_read_path(visit, config, "cwd", &cwd, error));
    TRY(sandpool_request_set_cwd(request, cwd.data, error));
    request->has_open_stdin = !wants_stdin || json_object_get_boolean(wants_stdin);
    /* As on E2B. `setsid` would fork in a group's leader, and so lose its exit code. */
    if ((request->is_ungrouped = !json_member(message, "pty", json_type_object)))
        return 0;
    TRY(read_size(message, &rows, &columns, error));
    return sandpool_request_set_terminal(request, (unsigned)rows, (unsigned)columns, error);
}

static int serve_start(struct call *call, sandpool_error **error)
{
    AUTO(sandpool_request_free_p) sandpool_request *request = NULL;
    AUTO(sandpool_channel_close_p) sandpool_channel *channel = NULL;
    AUTO(buffer_free) struct buffer note = {0};
    struct choice choice = {.tag = ""};
    struct visit visit;
    TRY(rpc_begin(call, &visit, error));
    TRY(rpc_read_only_message(call, error));
    TRY(call_new_request(call, &request, error));
    TRY(sandpool_request_set_session(request, call->session, error));
    TRY(read_start(&visit, call->body.value, request, error));
    if (!json_compose(&note, put_note, call->body.value))
        return fail_memory(error);
    request->note = note.data;
    request->agent = "e2b";
    request->timeout_ms = MIN(rpc_timeout_ms(call), visit.longest_process_ms);
    TRY(call_claim_stream(call, error));
    TRY(run_start_process(call->pool, request, note_process, &choice, &channel, error));
    return follow(call, &choice, &channel, 0, error);
}

static int serve_connect(struct call *call, sandpool_error **error)
{
    AUTO(sandpool_channel_close_p) sandpool_channel *channel = NULL;
    struct choice choice;
    struct visit visit;
    TRY(rpc_begin(call, &visit, error));
    TRY(rpc_read_only_message(call, error));
    TRY(choose(&visit, call->body.value, false, &choice, error));
    TRY(call_claim_stream(call, error));
    TRY(process_attach(&visit.caller, choice.number, POSITION_NOW, true, &channel, error));
    return follow(call, &choice, &channel, rpc_deadline(call), error);
}

static void put_listed(void *json, const sandpool_process *process)
{
    AUTO(json_object_put_p) json_object *note = process->is_running ? json_tokener_parse(process_note(process)) : NULL;
    if (!note || json_object_object_add(note, "pid", json_object_new_int(process->pid)) < 0)
        return;
    const char *text = json_object_to_json_string_ext(note, JSON_C_TO_STRING_PLAIN);
    if (text)
        json_put_literal(json, NULL, text);
}

static int serve_list(struct call *call, sandpool_error **error)
{
    AUTO(json_answer_free) struct json_answer document = {0};
    struct visit visit;
    TRY(rpc_begin(call, &visit, error));
    TRY(answer_begin(&document, error));
    json_open(&document.json, NULL, '{');
    json_open(&document.json, "processes", '[');
    TRY(process_list(&visit.caller, put_listed, &document.json, error));
    json_close(&document.json, ']');
    json_close(&document.json, '}');
    return answer_end(call, MHD_HTTP_OK, &document, error);
}

static int open_input(struct call *call, struct visit *visit, json_object *message, sandpool_channel **channel,
                      sandpool_error **error)
{
    struct choice choice;
    TRY(call_waiting_caller(call, &visit->caller, error));
    TRY(choose(visit, message, true, &choice, error));
    return process_attach(&visit->caller, choice.number, 0, false, channel, error);
}

static int write_input(const struct visit *visit, json_object *message, sandpool_channel *channel,
                       sandpool_error **error)
{
    json_object *input = json_member(message, "input", json_type_object);
    json_object *text =
        json_member(input, json_member(input, "pty", json_type_string) ? "pty" : "stdin", json_type_string);
    AUTO(buffer_free) struct buffer bytes = {0};
    const sandpool_event *event = NULL;
    if (text && !json_decode_base64(text, &bytes))
        return fail(error, SANDPOOL_E_INVALID, "the input is not valid base64");
    TRY(stream_write(channel, bytes.data, bytes.size, visit->caller.cancel_fd, error));
    return stream_take(channel, &event, error);
}

static int end_input(const struct visit *visit, sandpool_channel *channel, bool closes, sandpool_error **error)
{
    TRY(stream_end_input(channel, closes, error));
    return stream_read(channel, INT64_MAX, visit->caller.cancel_fd, &(const sandpool_event *){NULL}, error);
}

static int serve_input(struct call *call, sandpool_error **error)
{
    AUTO(sandpool_channel_close_p) sandpool_channel *channel = NULL;
    struct visit visit;
    TRY(rpc_begin(call, &visit, error));
    TRY(open_input(call, &visit, call->body.value, &channel, error));
    TRY(write_input(&visit, call->body.value, channel, error));
    TRY(end_input(&visit, channel, text_equal(call->route->pattern, SERVICE "CloseStdin"), error));
    return rpc_answer_nothing(call, error);
}

static void put_nothing(struct json_writer *json, const void *context)
{
    (void)json, (void)context;
}

static int serve_stream_input(struct call *call, sandpool_error **error)
{
    AUTO(rpc_reader_free) struct rpc_reader reader = {.call = call};
    AUTO(sandpool_channel_close_p) sandpool_channel *channel = NULL;
    AUTO(buffer_free) struct buffer reply = {0};
    json_object *message = NULL;
    struct visit visit;
    TRY(rpc_begin(call, &visit, error));
    TRY(rpc_read(&reader, &message, error));
    TRY(open_input(call, &visit, json_member(message, "start", json_type_object), &channel, error));
    while (message) {
        TRY(write_input(&visit, json_member(message, "data", json_type_object), channel, error));
        TRY(rpc_read(&reader, &message, error));
    }
    TRY(end_input(&visit, channel, false, error));
    envelope_write(&reply, 0, put_nothing, NULL);
    envelope_write(&reply, ENVELOPE_IS_LAST, put_nothing, NULL);
    return answer_bytes(call, ENVELOPE_TYPE, &reply, error);
}

static int serve_signal(struct call *call, sandpool_error **error)
{
    const char *name = json_member_text(call->body.value, "signal");
    struct choice choice;
    struct visit visit;
    TRY(rpc_begin(call, &visit, error));
    TRY(choose(&visit, call->body.value, true, &choice, error));
    int64_t signal = text_starts_with(name, "SIGNAL_") ? signal_named(name + strlen("SIGNAL_"))
                                                       : json_member_integer(call->body.value, "signal", 0);
    TRY(process_signal(&visit.caller, choice.number, signal, error));
    /* Clients expect the next List to be without it. */
    if (signal == SIGKILL)
        TRY(process_wait(&visit.caller, choice.number, clock_after_ms(5000), note_process, &choice, error));
    return rpc_answer_nothing(call, error);
}

static int serve_update(struct call *call, sandpool_error **error)
{
    struct choice choice;
    struct visit visit;
    int64_t rows = 0;
    int64_t columns = 0;
    TRY(rpc_begin(call, &visit, error));
    TRY(choose(&visit, call->body.value, true, &choice, error));
    TRY(read_size(call->body.value, &rows, &columns, error));
    TRY(process_resize(&visit.caller, choice.number, rows, columns, error));
    return rpc_answer_nothing(call, error);
}

const struct route e2b_process_routes[] = {
    {"POST", SERVICE "Start", serve_start, .reads_body = true, .starts_work = true, .dialect = &e2b_rpc},
    {"POST", SERVICE "Connect", serve_connect, .reads_body = true, .dialect = &e2b_rpc},
    {"POST", SERVICE "StreamInput", serve_stream_input, .reads_body = true, .may_wait = true, .dialect = &e2b_rpc},
    {"POST", SERVICE "List", serve_list, .dialect = &e2b_rpc},
    {"POST", SERVICE "SendInput", serve_input, .may_wait = true, .dialect = &e2b_rpc},
    {"POST", SERVICE "CloseStdin", serve_input, .may_wait = true, .dialect = &e2b_rpc},
    {"POST", SERVICE "SendSignal", serve_signal, .dialect = &e2b_rpc},
    {"POST", SERVICE "Update", serve_update, .dialect = &e2b_rpc},
    {0},
};
