#include "grade/tests.h"

#include "base/units.h"
#include "blocks/source.h"
#include "run/request.h"

#include <string.h>

int sandpool_tests_new(sandpool_tests **tests, sandpool_error **error)
{
    return (*tests = calloc(1, sizeof **tests)) ? 0 : fail_memory(error);
}

void sandpool_tests_free(sandpool_tests *tests)
{
    if (!tests)
        return;
    arena_free(&tests->arena);
    buffer_free(&tests->items);
    free(tests);
}

static int keep_code(sandpool_tests *tests, const char *code, size_t size, const char *what, const char **kept,
                     sandpool_error **error)
{
    AUTO(buffer_free) struct buffer clean = {0};
    if (size > SANDPOOL_MAX_CODE_BYTES)
        return fail(error, SANDPOOL_E_LIMIT, "%s is larger than %s, which is the limit", what,
                    show_size(SANDPOOL_MAX_CODE_BYTES).text);
    TRY(source_clean(code, size, what, &clean, error));
    return (*kept = arena_text(&tests->arena, buffer_text(&clean))) ? 0 : fail_memory(error);
}

int sandpool_tests_add(sandpool_tests *tests, const sandpool_test *test, sandpool_error **error)
{
    sandpool_test copy = {0};
    if (tests_count(tests) == SANDPOOL_MAX_TESTS)
        return fail(error, SANDPOOL_E_LIMIT, "there are more than %d tests, which is the limit; split the job",
                    SANDPOOL_MAX_TESTS);
    if (test->input_size > SANDPOOL_MAX_STDIN_BYTES || test->expected_size > SANDPOOL_MAX_TEST_OUTPUT / 2)
        return fail(error, SANDPOOL_E_LIMIT,
                    "the stdin or the stdout of test %zu is larger than %s, which is the limit", tests_count(tests) + 1,
                    show_size(SANDPOOL_MAX_STDIN_BYTES).text);
    if (test->input && !(copy.input = arena_sized_text(&tests->arena, test->input, copy.input_size = test->input_size)))
        return fail_memory(error);
    if (test->expected &&
        !(copy.expected = arena_sized_text(&tests->arena, test->expected, copy.expected_size = test->expected_size)))
        return fail_memory(error);
    TRY(test->code ? keep_code(tests, test->code, strlen(test->code), "a test's code", &copy.code, error) : 0);
    if (!buffer_reserve(&tests->items, sizeof copy))
        return fail_memory(error);
    buffer_append(&tests->items, &copy, sizeof copy);
    return 0;
}

int sandpool_tests_set_comparison(sandpool_tests *tests, sandpool_comparison comparison, double tolerance,
                                  sandpool_error **error)
{
    if ((unsigned)comparison > SANDPOOL_COMPARE_TOLERANCE)
        return fail(error, SANDPOOL_E_INVALID, "there is no such comparison");
    if (comparison == SANDPOOL_COMPARE_TOLERANCE && !(tolerance >= 0 && tolerance <= 1))
        return fail(error, SANDPOOL_E_INVALID, "the tolerance must be from 0 to 1, such as 1e-6");
    tests->comparison = comparison;
    tests->tolerance = tolerance;
    return 0;
}

int sandpool_tests_set_checker(sandpool_tests *tests, const char *language, const char *code, size_t size,
                               sandpool_error **error)
{
    const char *name = arena_text(&tests->arena, language);
    TRY(name ? keep_code(tests, code, size, "the checker", &tests->checker_code, error) : fail_memory(error));
    tests->checker_language = name;
    return 0;
}

int sandpool_tests_set_compile_timeout(sandpool_tests *tests, double seconds, sandpool_error **error)
{
    return seconds_to_ms(seconds, "the compile timeout", &tests->compile_timeout_ms, error);
}

int sandpool_tests_set_output_limit(sandpool_tests *tests, int64_t bytes, sandpool_error **error)
{
    if (bytes < 1 || bytes > SANDPOOL_MAX_TEST_OUTPUT)
        return fail(error, SANDPOOL_E_INVALID, "the output limit is in bytes, and must be from 1 to %s",
                    show_size(SANDPOOL_MAX_TEST_OUTPUT).text);
    tests->output_limit = bytes;
    return 0;
}

void sandpool_tests_stop_on_failure(sandpool_tests *tests)
{
    tests->stops_on_failure = true;
}
