#include "front/api/grade.h"

#include "base/text.h"
#include "front/api/run_body.h"
#include "grade/report.h"
#include "http/answer.h"

#define USUAL_TOLERANCE 1e-6

static const struct body_field job_fields[] = {
    {"language", json_type_string, true},
    {"code", json_type_string, true},
    {"tests", json_type_array, true},
    {"compare", .type = json_type_string},
    {"tolerance", .type = json_type_double},
    {"checker", .type = json_type_object},
    {"stop_on_failure", .type = json_type_boolean},
    {"timeout", .type = json_type_double},
    {"cpu_time", .type = json_type_double},
    {"memory", .type = json_type_int},
    {"output_limit", .type = json_type_int},
    {"compile_timeout", .type = json_type_double},
    {"files", .type = json_type_array},
    {"env", .type = json_type_object},
    {"profile", .type = json_type_string},
    {"agent", .type = json_type_string},
    {0},
};

static const struct body_field test_fields[] = {
    {"stdin", .type = json_type_string},  {"stdin_base64", .type = json_type_string},
    {"stdout", .type = json_type_string}, {"stdout_base64", .type = json_type_string},
    {"code", .type = json_type_string},   {0},
};

static const struct body_field checker_fields[] = {
    {"language", json_type_string, true}, {"code", json_type_string, true}, {0}};

/* The bytes are the object's or `decoded`'s, and NULL if it has neither member. */
static int read_bytes(json_object *test, const char *key, struct buffer *decoded, const void **bytes, size_t *size,
                      sandpool_error **error)
{
    char other[32];
    snprintf(other, sizeof other, "%s_base64", key);
    json_object *text = json_member(test, key, json_type_string);
    json_object *encoded = json_member(test, other, json_type_string);
    if (encoded && (text || !json_decode_base64(encoded, decoded)))
        return fail(error, SANDPOOL_E_INVALID, "'%s' must be valid base64, and stands in place of '%s'", other, key);
    *bytes = encoded ? buffer_text(decoded) : json_object_get_string(text);
    *size = encoded ? decoded->size : (size_t)json_object_get_string_len(text);
    return 0;
}

static int read_test(json_object *object, sandpool_tests *tests, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer input = {0};
    AUTO(buffer_free) struct buffer expected = {0};
    sandpool_test test = {0};
    char what[32];
    snprintf(what, sizeof what, "test %zu", tests_count(tests) + 1);
    TRY(body_check(object, test_fields, what, error));
    TRY(read_bytes(object, "stdin", &input, &test.input, &test.input_size, error));
    TRY(read_bytes(object, "stdout", &expected, &test.expected, &test.expected_size, error));
    TRY(body_name(object, "code", &test.code, error));
    /* Missing data would otherwise pass any program. */
    if (!test.expected && !test.code && !tests->checker_code && json_object_object_get_ex(object, "stdout", NULL))
        return fail(error, SANDPOOL_E_INVALID, "'stdout' of %s is null; give the right output, or leave the field out",
                    what);
    return sandpool_tests_add(tests, &test, error);
}

static int read_comparison(json_object *object, sandpool_tests *tests, sandpool_error **error)
{
    static const char *const names[] = {[SANDPOOL_COMPARE_TOKENS] = "tokens",
                                        [SANDPOOL_COMPARE_EXACT] = "exact",
                                        [SANDPOOL_COMPARE_TOLERANCE] = "tolerance"};
    json_object *tolerance = json_object_object_get(object, "tolerance");
    json_object *checker = json_member(object, "checker", json_type_object);
    const char *name = NULL;
    TRY(body_name(object, "compare", &name, error));
    if (checker && (name || tolerance))
        return fail(error, SANDPOOL_E_INVALID, "a checker takes the place of 'compare' and 'tolerance'; give only one");
    name = name ? name : tolerance ? "tolerance" : "tokens";
    sandpool_comparison comparison = 0;
    while (comparison < COUNT(names) && strcasecmp(names[comparison], name) != 0)
        comparison++;
    if (comparison == COUNT(names))
        return fail(error, SANDPOOL_E_INVALID, "'compare' is tokens, exact or tolerance, and not '%.80s'", name);
    if (tolerance && comparison != SANDPOOL_COMPARE_TOLERANCE)
        return fail(error, SANDPOOL_E_INVALID, "a tolerance has no meaning when 'compare' is %s; leave one out", name);
    if (!checker)
        return sandpool_tests_set_comparison(tests, comparison,
                                             tolerance ? json_object_get_double(tolerance) : USUAL_TOLERANCE, error);
    TRY(body_check(checker, checker_fields, "the checker", error));
    TRY(body_name(checker, "language", &name, error));
    json_object *code = json_member(checker, "code", json_type_string);
    return sandpool_tests_set_checker(tests, name, json_object_get_string(code),
                                      (size_t)json_object_get_string_len(code), error);
}

int job_read(json_object *object, sandpool_request *request, sandpool_tests *tests, sandpool_error **error)
{
    TRY(body_check(object, job_fields, "the job", error));
    json_object *list = json_member(object, "tests", json_type_array);
    json_object *output_limit = json_object_object_get(object, "output_limit");
    json_object *compile_timeout = json_object_object_get(object, "compile_timeout");
    TRY(block_read(object, request, error));
    TRY(run_settings_read(object, request, error));
    TRY(read_comparison(object, tests, error));
    TRY(output_limit ? sandpool_tests_set_output_limit(tests, json_object_get_int64(output_limit), error) : 0);
    TRY(compile_timeout ? sandpool_tests_set_compile_timeout(tests, json_object_get_double(compile_timeout), error)
                        : 0);
    tests->stops_on_failure = json_member_flag(object, "stop_on_failure");
    for (size_t i = 0; i < json_object_array_length(list); i++)
        TRY(read_test(json_object_array_get_idx(list, i), tests, error));
    return 0;
}

static int serve_grade(struct call *call, sandpool_error **error)
{
    AUTO(sandpool_request_free_p) sandpool_request *request = NULL;
    AUTO(sandpool_tests_free_p) sandpool_tests *tests = NULL;
    AUTO(sandpool_report_free_p) sandpool_report *report = NULL;
    AUTO(json_answer_free) struct json_answer document = {0};
    TRY(call_new_request(call, &request, error));
    TRY(sandpool_tests_new(&tests, error));
    TRY(body_end(&call->body, error));
    TRY(job_read(call->body.value, request, tests, error));
    body_free(&call->body);
    TRY(answer_begin(&document, error));
    TRY(sandpool_grade(call->pool, request, tests, &report, error));
    report_put_json(report, &document.json);
    return answer_end(call, MHD_HTTP_OK, &document, error);
}

const struct route grade_routes[] = {{"POST", "/v1/grade", serve_grade, .starts_work = true}, {0}};
