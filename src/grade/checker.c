#include "grade/checker.h"

#include "base/text.h"
#include "grade/compare.h"
#include "grade/sitting.h"
#include "grade/stage.h"
#include "sandbox/files.h"

#include <sys/param.h>

enum { MOST_WORDS = 1000 };

/* In the order of testlib, which most checkers are written with. */
static const char *const file_names[] = {"input.txt", "output.txt", "expected.txt"};

#define fail_checker(error, ...) fail_named(error, SANDPOOL_E_INVALID, "checker_failed", __VA_ARGS__)

static void keep_words(void *context, sandpool_stream stream, const void *bytes, size_t size)
{
    (void)stream;
    struct buffer *words = context;
    buffer_append(words, bytes, size);
    if (words->size > MOST_WORDS)
        buffer_drop_front(words, words->size - MOST_WORDS);
}

static int put_files(struct job *job, const sandpool_test *test, const struct buffer *output, sandpool_error **error)
{
    const struct span contents[] = {
        {test->input, test->input_size}, {output->data, output->size}, {test->expected, test->expected_size}};
    for (size_t i = 0; i < COUNT(file_names); i++)
        TRY(files_fail(job->plan.profile, "write", file_names[i],
                       program_put_file(job->sandbox, file_names[i], contents[i].bytes, contents[i].size, error),
                       error));
    return 0;
}

static int check_one(struct grading *grading, struct stage *stage, const struct unchecked *unchecked,
                     sandpool_error **error)
{
    struct job *job = stage->job;
    AUTO(buffer_free) struct buffer words = {0};
    struct outcome outcome;
    TRY(put_files(job, tests_item(grading->tests, unchecked->test), &unchecked->output, error));
    struct execution execution = stage_execution(stage, (struct own_limits){.own_ms = job->plan.timeout_ms});
    execution.server = WIRE_NO_SERVER; /* a fork takes no arguments */
    execution.output = keep_words;
    execution.context = &words;
    TRY(sandbox_send_execution(job->sandbox, &execution, error));
    TRY(stage_await(stage, execution, &outcome, error));
    text_trim(&words);
    /* Python ends with 1 at any exception, and an output that the checker cannot parse is the usual cause. */
    if (outcome.ending != ENDING_EXITED || outcome.value > 2)
        return fail_checker(error, "the checker %s %d on test %zu, where it must exit with 0, 1 or 2: %s",
                            ending_is_a_stop(outcome.ending) ? "ran out of time, with code" : "exited with",
                            outcome_exit_code(&outcome), unchecked->test + 1,
                            words.size ? words.data : "it printed nothing");
    if (outcome.value > 0)
        report_fail_test(grading->report, unchecked->test, SANDPOOL_VERDICT_WRONG_ANSWER, "%s",
                         words.size ? words.data : "The checker did not accept it.");
    return outcome.value > 0 && grading->tests->stops_on_failure;
}

static int check_all(struct job *job, void *context, sandpool_error **error)
{
    struct grading *grading = context;
    AUTO(stage_free)
    struct stage stage = {job, .compile_timeout_ms = grading_compile_timeout(grading, job->plan.profile)};
    const struct step *step = BUFFER_ITEMS(&job->plan.steps, struct step);
    int is_built = stage_set(&stage, step, step->code, false, error);
    TRY(is_built);
    if (!is_built)
        return fail_checker(error, "the checker did not compile: %.1000s", buffer_text(&stage.build->streams[1]));
    const char **words =
        arena_extend(&job->plan.arena, stage.command.items, stage.command.count, COUNT(file_names), sizeof *words);
    if (!words)
        return fail_memory(error);
    stage.command.items = words;
    for (size_t i = 0; i < COUNT(file_names); i++)
        words[stage.command.count++] = file_names[i];
    BUFFER_ITEMS(&job->result->blocks, sandpool_block)->status = SANDPOOL_OK;
    for (size_t i = 0; i < BUFFER_COUNT(&grading->unchecked, struct unchecked); i++) {
        const struct unchecked *each = &BUFFER_ITEMS(&grading->unchecked, struct unchecked)[i];
        int must_stop = check_one(grading, &stage, each, error);
        TRY(must_stop);
        if (must_stop) {
            report_forget_from(grading->report, each->test + 1);
            grading->has_stopped = true;
            break;
        }
    }
    return 0;
}

int checker_judge(struct grading *grading, sandpool_error **error)
{
    const sandpool_request *given = grading->request;
    struct given_block block = {grading->tests->checker_language, grading->tests->checker_code};
    const sandpool_request request = {.blocks = {(char *)&block, .size = sizeof block},
                                      .is_graded = true,
                                      .profile = given->profile,
                                      .agent = given->agent,
                                      .tenant = given->tenant,
                                      .watch = given->watch};
    AUTO(sandpool_result_free_p) sandpool_result *run = NULL;
    TRY(sitting_hold(&(struct sitting){grading->pool, &request, check_all, grading, grading->last_sandbox}, &run,
                     error));
    grading->report->queue_us += run->queue_us;
    return run->status == SANDPOOL_REJECTED ? fail_checker(error, "policy rejects the checker. %s", run->hint) : 0;
}
