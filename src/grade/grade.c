/* A job from end to end: its programs, as many sittings as its tests need, and the checker after each. */
#include "base/clock.h"
#include "base/units.h"
#include "grade/checker.h"
#include "grade/rounds.h"

#include <string.h>

/* The caller's request with a block for each program: the code alone, or with one test's code after it. */
struct programs {
    sandpool_request request; /* borrows all but its arena and its blocks */
    size_t plain;             /* the block with no test's code, or SIZE_MAX */
};

static void programs_free(struct programs *programs)
{
    arena_free(&programs->request.arena);
    buffer_free(&programs->request.blocks);
}

static void forget_unchecked(struct grading *grading)
{
    for (size_t i = 0; i < BUFFER_COUNT(&grading->unchecked, struct unchecked); i++)
        buffer_free(&BUFFER_ITEMS(&grading->unchecked, struct unchecked)[i].output);
    buffer_free(&grading->unchecked);
    grading->unchecked_bytes = 0;
}

static void grading_free(struct grading *grading)
{
    forget_unchecked(grading);
    sandpool_report_free(grading->report);
    free(grading->blocks);
}

static int add_program(sandpool_request *request, const struct given_block *program, const char *test_code,
                       sandpool_error **error)
{
    AUTO(buffer_free) struct buffer code = {0};
    buffer_printf(&code, "%s\n%s\n\n", program->code, test_code ? test_code : "");
    if (BUFFER_COUNT(&request->blocks, struct given_block) == SANDPOOL_MAX_BLOCKS ||
        (request->code_size += code.size) > 2 * SANDPOOL_MAX_CODE_BYTES)
        return fail(error, SANDPOOL_E_LIMIT,
                    "each test with code is a program of its own, and the limits are %d of those and %s together; "
                    "split the job, or join some tests",
                    SANDPOOL_MAX_BLOCKS, show_size(2 * SANDPOOL_MAX_CODE_BYTES).text);
    const struct given_block block = {program->language, arena_text(&request->arena, buffer_text(&code))};
    buffer_append(&request->blocks, &block, sizeof block);
    return code.failed || !block.code || request->blocks.failed ? fail_memory(error) : 0;
}

static int make_programs(struct grading *grading, struct programs *programs, sandpool_error **error)
{
    const struct given_block *program = BUFFER_ITEMS(&grading->request->blocks, const struct given_block);
    sandpool_request *request = &programs->request;
    *programs = (struct programs){*grading->request, SIZE_MAX};
    request->arena = (struct arena){0};
    request->blocks = (struct buffer){0};
    request->code_size = 0;
    request->is_graded = true;
    if (!(grading->blocks = calloc(grading->report->count, sizeof *grading->blocks)))
        return fail_memory(error);
    for (size_t i = 0; i < grading->report->count; i++) {
        const char *code = tests_item(grading->tests, i)->code;
        size_t next = BUFFER_COUNT(&request->blocks, struct given_block);
        programs->plain = !code && programs->plain == SIZE_MAX ? next : programs->plain;
        grading->blocks[i] = code ? next : programs->plain;
        TRY(grading->blocks[i] == next ? add_program(request, program, code, error) : 0);
    }
    return 0;
}

static int check_job(sandpool_pool *pool, const sandpool_request *request, const sandpool_tests *tests,
                     sandpool_error **error)
{
    if (BUFFER_COUNT(&request->blocks, struct given_block) != 1)
        return fail(error, SANDPOOL_E_INVALID, "a job's request must hold its program as its one block");
    if (request->session || request->context || request->has_stdin || request->cwd || request->output_folder ||
        request->check_only)
        return fail(error, SANDPOOL_E_INVALID,
                    "a job takes no session, context, stdin, cwd or output folder, and cannot be only checked");
    if (tests_count(tests) == 0)
        return fail(error, SANDPOOL_E_INVALID, "the job has no tests; give it at least one");
    AUTO(config_release_p) const sandpool_config *config = pool_hold_config(pool);
    const struct language *language =
        plan_find_language(config, BUFFER_ITEMS(&request->blocks, struct given_block)->language);
    for (size_t i = 0; language && !language->finish && i < tests_count(tests); i++)
        if (test_has_no_answer(tests, tests_item(tests, i)))
            return fail(error, SANDPOOL_E_INVALID,
                        "test %zu has no expected stdout, and in %s a program that exits early would pass it; have the "
                        "test print a line at its end, and expect that",
                        i + 1, language->name);
    if (tests->checker_code && !plan_find_language(config, tests->checker_language))
        TRY(config_need_language(config, tests->checker_language, &language, error));
    return 0;
}

static int sit_once(struct grading *grading, const sandpool_request *request, sandpool_error **error)
{
    sandpool_report *report = grading->report;
    AUTO(sandpool_result_free_p) sandpool_result *run = NULL;
    TRY(sitting_hold(&(struct sitting){grading->pool, request, rounds_run, .context = grading}, &run, error));
    report->id = *report->id.text ? report->id : run->id;
    report->queue_us += run->queue_us;
    for (; run->status == SANDPOOL_REJECTED && grading->next < report->count; grading->next++)
        report_fail_test(report, grading->next, SANDPOOL_VERDICT_REJECTED, "%s", run->hint);
    TRY(grading->unchecked.size ? checker_judge(grading, error) : 0);
    forget_unchecked(grading);
    return 0;
}

int sandpool_grade(sandpool_pool *pool, const sandpool_request *request, const sandpool_tests *tests,
                   sandpool_report **report, sandpool_error **error)
{
    AUTO(grading_free) struct grading grading = {pool, request, tests, .mark = id_random()};
    AUTO(programs_free) struct programs programs = {0};
    int64_t start = clock_now();
    TRY(check_job(pool, request, tests, error));
    TRY(pool_count_request(pool, request->tenant, error));
    TRY(report_new(tests_count(tests), &grading.report, error));
    TRY(make_programs(&grading, &programs, error));
    while (grading.next < tests_count(tests) && !grading.has_stopped)
        TRY(sit_once(&grading, &programs.request, error));
    grading.report->duration_us = clock_now() - start;
    *report = TAKE(grading.report);
    return 0;
}
