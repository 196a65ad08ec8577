/* The code interpreter's routes. A cell's answer is one JSON object on each line. */
#include "base/clock.h"
#include "base/text.h"
#include "front/api/contexts.h"
#include "front/api/files.h"
#include "front/api/run_body.h"
#include "front/e2b/access.h"
#include "front/e2b/errors.h"
#include "front/e2b/routes.h"
#include "http/answer.h"
#include "run/display.h"
#include "session/contexts.h"

#include <sandpool/session.h>

static const char keepalive[] = "{\"type\":\"keepalive\"}\n";

struct cell {
    struct call *call;
    sandpool_request *request;
    struct text_decoder decoders[2];
};

struct output {
    const char *type;
    struct buffer text;
};

struct bundle {
    const struct display_member *start, *end;
};

static void send_line(struct cell *cell, void (*put)(struct json_writer *, const void *), const void *context)
{
    const struct stream_order order = {MHD_SIZE_UNKNOWN, .heartbeat = keepalive, .heartbeat_size = strlen(keepalive)};
    AUTO(buffer_free) struct buffer line = {0};
    struct call *call = cell->call;
    line.failed = put && !json_compose(&line, put, context);
    buffer_append_text(&line, put ? "\n" : keepalive);
    if (line.failed || (!call->answered && answer_stream(call, "application/x-ndjson", order, NULL) < 0) ||
        !exchange_write(call->exchange, line.data, line.size, cell->request->watch.cancel_fd))
        sandpool_request_cancel(cell->request);
}

static void on_started(void *cell)
{
    send_line(cell, NULL, NULL);
}

static void put_output(struct json_writer *json, const void *context)
{
    const struct output *output = context;
    json_put_text(json, "type", output->type);
    json_put_sized_text(json, "text", output->text.data, output->text.size);
    files_put_time_ms(json, "timestamp", clock_wall_ms());
}

static void on_output(void *context, sandpool_stream stream, const void *bytes, size_t size)
{
    struct cell *cell = context;
    struct output output = {.type = stream == SANDPOOL_STDOUT ? "stdout" : "stderr"};
    struct text_decoder *decoder = &cell->decoders[stream == SANDPOOL_STDERR];
    if (bytes)
        text_decode(decoder, bytes, size, &output.text);
    else
        text_decode_end(decoder, &output.text);
    if (output.text.size)
        send_line(cell, put_output, &output);
    buffer_free(&output.text);
}

/* NULL for a type that goes under "extra". */
static const char *field_of(const char *type)
{
    static const char *const fields[][2] = {
        {"text/plain", "text"},        {"text/html", "html"},
        {"text/markdown", "markdown"}, {"image/svg+xml", "svg"},
        {"image/png", "png"},          {"image/jpeg", "jpeg"},
        {"application/pdf", "pdf"},    {"text/latex", "latex"},
        {"application/json", "json"},  {"application/javascript", "javascript"},
        {"e2b/data", "data"},          {"e2b/chart", "chart"},
    };
    for (size_t i = 0; i < COUNT(fields); i++)
        if (text_equal(fields[i][0], type))
            return fields[i][1];
    return NULL;
}

/* E2B gives a string's text without the quotes around it. */
static void put_plain_text(struct json_writer *json, const char *text)
{
    size_t size = strlen(text);
    size_t quote = size >= 2 && strchr("'\"", *text) && text[size - 1] == *text;
    json_put_sized_text(json, "text", text + quote, size - 2 * quote);
}

static void put_result(struct json_writer *json, const void *context)
{
    const struct bundle *bundle = context;
    json_put_text(json, "type", "result");
    json_put_bool(json, "is_main_result", bundle->start->is_value);
    for (const struct display_member *each = bundle->start + 1; each < bundle->end; each++) {
        if (text_equal(each->type, "text/plain") && !each->is_json)
            put_plain_text(json, each->content);
        else if (field_of(each->type))
            display_put_member(each, field_of(each->type), json);
    }
    json_open(json, "extra", '{');
    for (const struct display_member *each = bundle->start + 1; each < bundle->end; each++)
        if (!field_of(each->type))
            display_put_member(each, each->type, json);
    json_close(json, '}');
}

static const char *name_failure(const sandpool_result *result)
{
    return result->status == SANDPOOL_REJECTED  ? "PolicyError"
           : result->status == SANDPOOL_TIMEOUT ? "TimeoutError"
           : result->state_lost                 ? "ContextRestarting"
                                                : "ExecutionError";
}

static void put_failure(struct json_writer *json, const void *context)
{
    const sandpool_result *result = context;
    const struct cell_exception *exception = &sandpool_result_block(result, 0)->exception;
    const char *reason = result->error ? result->error : result->hint;
    bool is_exception = exception->name && exception->message && result->status == SANDPOOL_FAILED;
    json_put_text(json, "type", "error");
    json_put_text(json, "name", is_exception ? exception->name : name_failure(result));
    if (is_exception || (reason && result->status != SANDPOOL_FAILED))
        json_put_text(json, "value", is_exception ? exception->message : reason);
    else
        json_put_format(json, "value", "The cell ended with exit status %d.%s%s", result->exit_code, reason ? " " : "",
                        reason ? reason : "");
    json_put_format(json, "traceback", "%s%s", exception->traceback ? exception->traceback : "",
                    is_exception && reason ? reason : "");
}

static void put_count(struct json_writer *json, const void *block)
{
    json_put_text(json, "type", "number_of_executions");
    json_put_integer(json, "execution_count", ((const sandpool_block *)block)->cell_number);
}

static void put_type(struct json_writer *json, const void *type)
{
    json_put_text(json, "type", type);
}

static void send_outcome(struct cell *cell, const sandpool_result *result)
{
    const sandpool_block *block = sandpool_result_block(result, 0);
    const struct display_member *members = BUFFER_ITEMS(&block->displays, struct display_member);
    size_t count = BUFFER_COUNT(&block->displays, struct display_member);
    on_output(cell, SANDPOOL_STDOUT, NULL, 0);
    on_output(cell, SANDPOOL_STDERR, NULL, 0);
    if (block->cell_number)
        send_line(cell, put_count, block);
    for (size_t start = 0, end = 1; start < count; start = end++) {
        while (end < count && members[end].type)
            end++;
        send_line(cell, put_result, &(struct bundle){members + start, members + end});
    }
    if (result->status == SANDPOOL_FAILED && result->wake_hint)
        on_output(cell, SANDPOOL_STDERR, result->wake_hint, strlen(result->wake_hint));
    if (result->status != SANDPOOL_OK && result->status != SANDPOOL_NO_CODE)
        send_line(cell, put_failure, result);
    /* Such as that variables were lost between two cells, or that figures were left out. */
    else if (result->hint && result->status == SANDPOOL_OK)
        on_output(cell, SANDPOOL_STDERR, result->hint, strlen(result->hint));
    send_line(cell, put_type, "end_of_execution");
}

static int read_cell(struct call *call, const struct visit *visit, sandpool_request *request, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer language = {0};
    json_object *code = json_member(call->body.value, "code", json_type_string);
    const char *id = json_member_text(call->body.value, "context_id");
    const char *named = json_member_text(call->body.value, "language");
    if (!code || (*id && *named))
        return fail(error, SANDPOOL_E_INVALID, "the body needs 'code', and at most one of 'context_id' and 'language'");
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    id = *id ? id : *named ? named : "python";
    if (context_language(&visit->caller, id, &language, &cause) < 0)
        return *named && text_equal(sandpool_error_name(cause), "context_not_found")
                   ? fail(error, SANDPOOL_E_INVALID,
                          "the language is python, javascript, typescript or bash, and not '%.64s'", id)
                   : fail_with(error, &cause);
    TRY(sandpool_request_set_session(request, call->session, error));
    TRY(sandpool_request_set_context(request, id, error));
    TRY(variables_read(call->body.value, "env_vars", request, error));
    request->timeout_ms = visit->longest_cell_ms;
    request->wants_data = true;
    request->agent = "e2b";
    return sandpool_request_add_block(request, language.data, json_object_get_string(code),
                                      (size_t)json_object_get_string_len(code), error);
}

static int serve_execute(struct call *call, sandpool_error **error)
{
    AUTO(sandpool_request_free_p) sandpool_request *request = NULL;
    AUTO(sandpool_result_free_p) sandpool_result *result = NULL;
    struct visit visit;
    TRY(visit_begin(call, &visit, error));
    TRY(body_end(&call->body, error));
    TRY(call_new_request(call, &request, error));
    TRY(read_cell(call, &visit, request, error));
    struct cell cell = {call, .request = request};
    sandpool_request_on_output(request, on_output, &cell);
    request->started = on_started;
    TRY(sandpool_run(call->pool, request, &result, error));
    /* A client takes a clean end for a sandbox that still lives. */
    TRY(result->status == SANDPOOL_OK ? 0 : visit_begin(call, &visit, error));
    send_outcome(&cell, result);
    exchange_end_writing(call->exchange);
    return 0;
}

static int serve_create(struct call *call, sandpool_error **error)
{
    AUTO(json_answer_free) struct json_answer document = {0};
    AUTO(buffer_free) struct buffer folder = {0};
    const char *language = json_member_text(call->body.value, "language");
    struct visit visit;
    TRY(visit_begin(call, &visit, error));
    TRY(body_end(&call->body, error));
    TRY(visit_read_path(&visit, call->body.value, "cwd", &folder, error));
    TRY(answer_begin(&document, error));
    TRY(context_create(&visit.caller, *language ? language : "python", folder.data, &document.json, error));
    return answer_end(call, MHD_HTTP_OK, &document, error);
}

static int serve_list(struct call *call, sandpool_error **error)
{
    const struct caller caller = call_caller(call);
    AUTO(json_answer_free) struct json_answer document = {0};
    TRY(answer_begin(&document, error));
    json_open(&document.json, NULL, '[');
    TRY(contexts_describe(&caller, &document.json, error));
    json_close(&document.json, ']');
    return answer_end(call, MHD_HTTP_OK, &document, error);
}

/* Clients send only the traffic token with a call on contexts. That token must run no code. */
static const struct dialect for_code = {.admit = e2b_admit_access, .answer_error = e2b_answer_sandbox_error};
static const struct dialect for_contexts = {.admit = e2b_admit_either, .answer_error = e2b_answer_sandbox_error};

const struct route e2b_interpreter_routes[] = {
    {"POST", "/execute", serve_execute, .starts_work = true, .dialect = &for_code},
    {"POST", "/contexts", serve_create, .dialect = &for_contexts},
    {"GET", "/contexts", serve_list, .dialect = &for_contexts},
    {"POST", "/contexts/{name}/restart", contexts_serve_restart, .dialect = &for_contexts},
    {"DELETE", "/contexts/{name}", contexts_serve_remove, .dialect = &for_contexts},
    {0},
};
