/* Grading a program against its tests. docs/grading.md explains the verdicts and the limits. */
#ifndef SANDPOOL_GRADE_H
#define SANDPOOL_GRADE_H

#include <sandpool/pool.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SANDPOOL_MAX_TESTS 10000
#define SANDPOOL_MAX_TEST_OUTPUT (64 << 20)

typedef struct sandpool_tests sandpool_tests;
typedef struct sandpool_report sandpool_report;

/* Each of the three may be NULL. */
typedef struct sandpool_test {
    const void *input; /* the program's stdin */
    size_t input_size;
    const void *expected; /* its right stdout, which never enters its sandbox */
    size_t expected_size;
    const char *code; /* follows the program in the same file, as asserts do */
} sandpool_test;

typedef enum sandpool_comparison {
    SANDPOOL_COMPARE_TOKENS, /* the default: any run of white space equals any other */
    SANDPOOL_COMPARE_EXACT,
    SANDPOOL_COMPARE_TOLERANCE, /* as tokens, and numbers may differ a little */
} sandpool_comparison;

typedef enum sandpool_verdict {
    SANDPOOL_VERDICT_ACCEPTED,
    SANDPOOL_VERDICT_WRONG_ANSWER,
    SANDPOOL_VERDICT_TIME_LIMIT,
    SANDPOOL_VERDICT_MEMORY_LIMIT,
    SANDPOOL_VERDICT_OUTPUT_LIMIT,
    SANDPOOL_VERDICT_RUNTIME_ERROR,
    SANDPOOL_VERDICT_COMPILE_ERROR,
    SANDPOOL_VERDICT_REJECTED, /* by policy */
    SANDPOOL_VERDICT_SKIPPED,  /* tests only: one before it failed, and that was to stop the job */
} sandpool_verdict;

int sandpool_tests_new(sandpool_tests **tests, sandpool_error **error);
void sandpool_tests_free(sandpool_tests *tests);
int sandpool_tests_add(sandpool_tests *tests, const sandpool_test *test, sandpool_error **error);

/* `tolerance` is absolute for numbers up to 1, and relative above. Only SANDPOOL_COMPARE_TOLERANCE reads it. */
int sandpool_tests_set_comparison(sandpool_tests *tests, sandpool_comparison comparison, double tolerance,
                                  sandpool_error **error);

/* A program that judges in place of a comparison, in another sandbox. Its arguments are three files: the input, the
 * output and the expected output. It exits with 0 to accept, or with 1 or 2 for a wrong answer. */
int sandpool_tests_set_checker(sandpool_tests *tests, const char *language, const char *code, size_t size,
                               sandpool_error **error);

int sandpool_tests_set_compile_timeout(sandpool_tests *tests, double seconds, sandpool_error **error);
int sandpool_tests_set_output_limit(sandpool_tests *tests, int64_t bytes, sandpool_error **error); /* for each test */
void sandpool_tests_stop_on_failure(sandpool_tests *tests);

/* The request holds the program as its one block, and may have files, variables, a profile and an agent. Its timeout,
 * CPU time and memory are for each test. A failure of sandpool's own, or of the checker, is an error and never a
 * verdict. Several threads may grade with the same tests at once. */
int sandpool_grade(sandpool_pool *pool, const sandpool_request *request, const sandpool_tests *tests,
                   sandpool_report **report, sandpool_error **error);

void sandpool_report_free(sandpool_report *report);

/* As JSON spells it: "accepted", "wrong_answer" and so on. */
const char *sandpool_verdict_name(sandpool_verdict verdict);

/* That of the first test which failed, if any did. */
sandpool_verdict sandpool_report_verdict(const sandpool_report *report);
size_t sandpool_report_passed(const sandpool_report *report);

/* The compiler's exit code, output and figures, or NULL for a language with no build. */
const sandpool_block *sandpool_report_build(const sandpool_report *report);

/* The same of a test, or NULL past the last. `verdict` and `note` may be NULL. The note is one line on why it failed,
 * or NULL. */
const sandpool_block *sandpool_report_test(const sandpool_report *report, size_t index, sandpool_verdict *verdict,
                                           const char **note);

/* Writes one JSON object and a newline. */
int sandpool_report_write_json(const sandpool_report *report, FILE *stream, sandpool_error **error);

#ifdef __cplusplus
}
#endif

#endif
