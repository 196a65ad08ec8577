#include "front/fusion/fusion.h"

#include "base/clock.h"
#include "base/text.h"
#include "front/api/run_body.h"
#include "grade/report.h"
#include "grade/tests.h"
#include "http/answer.h"
#include "http/line.h"
#include "pool/pool.h"

#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/timerfd.h>

enum {
    USUAL_TIMEOUT_S = 10,
    /* verl hangs up 10 s after the two timeouts, and takes that as final. A 504 before then it sends again. */
    CLIENT_SLACK_MS = 8000,
    UNPROCESSABLE = 422,
};

static const struct body_field fields[] = {
    {"code", json_type_string, true},
    {"language", json_type_string, true},
    {"stdin", .type = json_type_string},
    {"compile_timeout", .type = json_type_double},
    {"run_timeout", .type = json_type_double},
    {"memory_limit_MB", .type = json_type_double},
    {"files", .type = json_type_object},
    {"fetch_files", .type = json_type_array},
    {0},
};

static double number_or(json_object *body, const char *key, double otherwise)
{
    json_object *number = json_object_object_get(body, key);
    return number ? json_object_get_double(number) : otherwise;
}

/* The protocol ignores fields that it does not know. */
static int check_body(struct json_body *body, sandpool_error **error)
{
    AUTO(json_object_put_p) json_object *known = json_object_new_object();
    TRY(known ? body_end(body, error) : fail_memory(error));
    if (!json_object_is_type(body->value, json_type_object))
        return fail(error, SANDPOOL_E_INVALID, "the body must be a JSON object");
    for (const struct body_field *field = fields; field->name; field++)
        json_object_object_add(known, field->name, json_object_get(json_object_object_get(body->value, field->name)));
    return body_check(known, fields, "the body", error);
}

static int read_files(json_object *files, sandpool_request *request, sandpool_error **error)
{
    json_object_object_foreach (files, path, contents) {
        AUTO(buffer_free) struct buffer bytes = {0};
        if (contents && (!json_object_is_type(contents, json_type_string) || !json_decode_base64(contents, &bytes)))
            return fail(error, SANDPOOL_E_INVALID, "the contents of '%.200s' are not valid base64", path);
        if (contents)
            TRY(sandpool_request_add_file(request, path + (text_starts_with(path, "./") ? 2 : 0), buffer_text(&bytes),
                                          bytes.size, error));
    }
    return 0;
}

static int read_fetched(json_object *list, sandpool_tests *tests, sandpool_error **error)
{
    size_t count = json_object_array_length(list);
    if (count > SANDPOOL_MAX_FILES)
        return fail(error, SANDPOOL_E_LIMIT, "'fetch_files' has more than %d paths, which is the limit",
                    SANDPOOL_MAX_FILES);
    tests->fetched = (struct texts){arena_alloc(&tests->arena, count * sizeof(char *)), count};
    for (size_t i = 0; i < count; i++) {
        json_object *path = json_object_array_get_idx(list, i);
        if (!json_object_is_type(path, json_type_string))
            return fail(error, SANDPOOL_E_INVALID, "each item of 'fetch_files' must be a string");
        if (!tests->fetched.items ||
            !(tests->fetched.items[i] = arena_text(&tests->arena, json_object_get_string(path))))
            return fail_memory(error);
    }
    return 0;
}

static int read_job(json_object *body, sandpool_request *request, sandpool_tests *tests, sandpool_error **error)
{
    json_object *input = json_member(body, "stdin", json_type_string);
    json_object *files = json_member(body, "files", json_type_object);
    json_object *fetched = json_member(body, "fetch_files", json_type_array);
    double megabytes = number_or(body, "memory_limit_MB", -1);
    request->is_lenient = tests->only_run = true;
    request->memory = megabytes > 0 && megabytes < 1e9 ? (int64_t)(megabytes * (1 << 20)) : 0;
    TRY(block_read(body, request, error));
    TRY(sandpool_request_set_timeout(request, number_or(body, "run_timeout", USUAL_TIMEOUT_S), error));
    TRY(sandpool_tests_set_compile_timeout(tests, number_or(body, "compile_timeout", USUAL_TIMEOUT_S), error));
    TRY(files ? read_files(files, request, error) : 0);
    TRY(fetched ? read_fetched(fetched, tests, error) : 0);
    return sandpool_tests_add(
        tests, &(sandpool_test){json_object_get_string(input), .input_size = (size_t)json_object_get_string_len(input)},
        error);
}

static void put_result(struct json_writer *json, const char *key, const sandpool_block *block, bool has_timed_out)
{
    if (!block) {
        json_put_literal(json, key, "null");
        return;
    }
    json_open(json, key, '{');
    json_put_text(json, "status", has_timed_out ? "TimeLimitExceeded" : "Finished");
    json_put_thousandths(json, "execution_time", (uint64_t)(block->wall_us + 999) / 1000);
    json_put_thousandths(json, "cpu_time", (uint64_t)(block->cpu_us + 999) / 1000);
    if (has_timed_out)
        json_put_literal(json, "return_code", "null");
    else
        json_put_integer(json, "return_code", block->exit_code);
    json_put_sized_text(json, "stdout", buffer_text(&block->out.text), block->out.text.size);
    json_put_sized_text(json, "stderr", buffer_text(&block->err.text), block->err.text.size);
    json_close(json, '}');
}

/* Without a report, it is our own failure. */
static int answer_reply(struct call *call, const sandpool_report *report, const char *message, sandpool_error **error)
{
    AUTO(json_answer_free) struct json_answer document = {0};
    struct json_writer *json = &document.json;
    const struct graded_test *test = report ? report->tests : NULL;
    const sandpool_block *ran = test && test->verdict != SANDPOOL_VERDICT_COMPILE_ERROR ? &test->block : NULL;
    sandpool_block refusal = {.exit_code = status_exit_code(SANDPOOL_REJECTED)};
    if (test && test->verdict == SANDPOOL_VERDICT_REJECTED && test->note) {
        refusal.err.text = (struct buffer){(char *)test->note, .size = strlen(test->note)};
        ran = &refusal;
    }
    TRY(answer_begin(&document, error));
    json_open(json, NULL, '{');
    json_put_text(json, "status",
                  !test                                        ? "SandboxError"
                  : test->verdict == SANDPOOL_VERDICT_ACCEPTED ? "Success"
                                                               : "Failed");
    json_put_text(json, "message", message);
    put_result(json, "compile_result", report ? sandpool_report_build(report) : NULL,
               report && report->build_timed_out);
    put_result(json, "run_result", ran, test && test->verdict == SANDPOOL_VERDICT_TIME_LIMIT);
    json_put_text(json, "executor_pod_name", NULL);
    json_open(json, "files", '{');
    for (size_t i = 0; report && i < BUFFER_COUNT(&report->files, struct fetched_file); i++) {
        const struct fetched_file *file = &BUFFER_ITEMS(&report->files, struct fetched_file)[i];
        json_put_base64(json, file->path, file->bytes.data, file->bytes.size);
    }
    json_close(json, '}');
    json_close(json, '}');
    return answer_end(call, MHD_HTTP_OK, &document, error);
}

static int grade_by(struct call *call, sandpool_request *request, const sandpool_tests *tests, int64_t deadline,
                    sandpool_report **report, sandpool_error **error)
{
    AUTO(close_p) int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    const struct itimerspec when = {.it_value = {deadline / 1000000, deadline % 1000000 * 1000}};
    if (timerfd_settime(timer, TFD_TIMER_ABSTIME, &when, NULL) < 0)
        return fail_errno(error, "cannot serve the request");
    TRY(request_cancel_on(request, timer, EPOLLIN, error));
    int graded = sandpool_grade(call->pool, request, tests, report, error);
    return graded == SANDPOOL_E_CANCELLED && is_cancelled(timer)
               ? fail(error, SANDPOOL_E_BUSY, "the machine is too loaded to finish the program in time; try again")
               : graded;
}

/* Whether the same request may well succeed later. */
static bool is_passing(const sandpool_error *cause)
{
    sandpool_code code = sandpool_error_code(cause);
    return code == SANDPOOL_E_BUSY || code == SANDPOOL_E_CANCELLED || code == SANDPOOL_E_SANDBOX ||
           code == SANDPOOL_E_ENGINE || error_is_shortage(cause);
}

static int serve_run_code(struct call *call, sandpool_error **error)
{
    AUTO(sandpool_request_free_p) sandpool_request *request = NULL;
    AUTO(sandpool_tests_free_p) sandpool_tests *tests = NULL;
    AUTO(sandpool_report_free_p) sandpool_report *report = NULL;
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    const struct language *language = NULL;
    const struct profile *profile = NULL;
    TRY(check_body(&call->body, error));
    TRY(config_need_language(call->config, json_member_text(call->body.value, "language"), &language, error));
    TRY(pool_need_profile(call->config, call->tenant, NULL, &profile, error));
    /* What is left is the run's own timeout. */
    double patience_ms = number_or(call->body.value, "compile_timeout", USUAL_TIMEOUT_S) * 1000 + CLIENT_SLACK_MS;
    int64_t most_ms = call->config->server.queue_timeout;
    int is_its_turn =
        line_wait(call, profile->pool.max,
                  patience_ms > 0 && patience_ms < (double)most_ms ? (int64_t)patience_ms : most_ms, error);
    if (is_its_turn <= 0)
        return is_its_turn;
    TRY(call_new_request(call, &request, error));
    TRY(sandpool_tests_new(&tests, error));
    TRY(read_job(call->body.value, request, tests, error));
    body_free(&call->body);
    int64_t allowed_ms = request->timeout_ms + tests->compile_timeout_ms + CLIENT_SLACK_MS;
    if (grade_by(call, request, tests, call->head->ticket->since + allowed_ms * 1000, &report, &cause) == 0)
        return answer_reply(call, report, "", error);
    return is_passing(cause) ? fail_with(error, &cause)
                             : answer_reply(call, NULL, sandpool_error_message(cause), error);
}

static int serve_ping(struct call *call, sandpool_error **error)
{
    static const char pong[] = "\"pong\"";
    return answer_bytes(call, "application/json", &(struct buffer){(char *)pong, .size = strlen(pong)}, error);
}

static void answer_detail(struct call *call, const sandpool_error *cause)
{
    unsigned status = answer_status_of(call, cause);
    const char *detail = sandpool_error_message(cause);
    if (status == MHD_HTTP_UNAUTHORIZED)
        detail = "the token is missing or wrong; put it in the URL, as in http://user:TOKEN@HOST:PORT/fusion";
    status = is_passing(cause) ? MHD_HTTP_GATEWAY_TIMEOUT : status == MHD_HTTP_BAD_REQUEST ? UNPROCESSABLE : status;
    answer_one_text(call, status, "detail", detail, NULL);
}

static const struct dialect dialect = {.answer_error = answer_detail, .takes_basic = true};

const struct route fusion_routes[] = {
    {"POST", "/fusion/run_code", serve_run_code, .starts_work = true, .dialect = &dialect},
    {"GET", "/fusion/v1/ping", serve_ping, .access = ACCESS_PUBLIC, .dialect = &dialect},
    {0},
};
