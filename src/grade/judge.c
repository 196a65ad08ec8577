#include "grade/judge.h"

#include "base/units.h"
#include "grade/compare.h"
#include "run/program.h"

#include <sys/param.h>

enum {
    USUAL_OUTPUT_LIMIT = 16 << 20,
    /* What a report keeps of each stream: an even share of the first, but within the other two. */
    REPORT_OUTPUT = 2 << 20,
    LEAST_KEPT = 256,
    MOST_KEPT = 64 << 10,
};

bool test_wants_mark(const sandpool_tests *tests, const sandpool_test *test)
{
    return test->code || test_has_no_answer(tests, test);
}

struct attempt attempt_begin(struct grading *grading, struct job *job, size_t test)
{
    const sandpool_tests *tests = grading->tests;
    const sandpool_test *given = tests_item(tests, test);
    const struct plan *plan = &job->plan;
    struct attempt attempt = {grading, job, test, .limits = {plan->cpu_ms, plan->timeout_ms, tests->output_limit}};
    attempt.needs_mark = test_wants_mark(tests, given) && BUFFER_ITEMS(&plan->steps, struct step)->language->finish;
    /* A program that only waits should not hold a sandbox for the profile's whole timeout. */
    if (plan->cpu_ms && !grading->request->timeout_ms)
        attempt.limits.own_ms = MIN(2 * plan->cpu_ms + 1000, plan->profile->limits.max_timeout);
    if (tests->only_run) {
        attempt.capture.limit = USUAL_OUTPUT_LIMIT;
        /* A program that prints for ever spends most of its time waiting for us, which does not count as its own. */
        attempt.limits.output = SANDPOOL_MAX_TEST_OUTPUT;
        return attempt;
    }
    if (!attempt.limits.output)
        attempt.limits.output = MAX(USUAL_OUTPUT_LIMIT, 2 * (int64_t)given->expected_size);
    attempt.limits.output += attempt.needs_mark ? (int64_t)strlen(grading->mark.text) : 0;
    size_t share = MIN(MAX(REPORT_OUTPUT / tests_count(tests), LEAST_KEPT), MOST_KEPT);
    attempt.capture.limit = MIN(share, (size_t)plan->profile->limits.output);
    return attempt;
}

void attempt_free(struct attempt *attempt)
{
    capture_free(&attempt->capture);
    buffer_free(&attempt->streams[0]);
    buffer_free(&attempt->streams[1]);
}

void attempt_take_output(void *context, sandpool_stream stream, const void *bytes, size_t size)
{
    struct attempt *attempt = context;
    if (attempt->grading->tests->only_run) {
        capture_add(&attempt->capture, stream, bytes, size);
        return;
    }
    size_t room = (size_t)attempt->limits.output - attempt->streams[0].size - attempt->streams[1].size;
    attempt->is_past_limit |= size > room;
    buffer_append(&attempt->streams[stream == SANDPOOL_STDERR], bytes, MIN(size, room));
}

/* Gives whether it was there. */
static bool remove_mark(struct buffer *text, const char *mark)
{
    size_t size = strlen(mark);
    char *found = text->size ? memmem(text->data, text->size, mark, size) : NULL;
    if (!found)
        return false;
    memmove(found, found + size, text->size - (size_t)(found - text->data) - size);
    buffer_truncate(text, text->size - size);
    return true;
}

static int fill_block(struct attempt *attempt, const struct outcome *outcome, sandpool_error **error)
{
    sandpool_block *block = &attempt->grading->report->tests[attempt->test].block;
    sandpool_result *run = attempt->job->result;
    AUTO(buffer_free) struct buffer unwanted = {0};
    for (int i = 0; i < 2; i++)
        if (attempt->streams[i].size)
            capture_add(&attempt->capture, i ? SANDPOOL_STDERR : SANDPOOL_STDOUT, attempt->streams[i].data,
                        attempt->streams[i].size);
    bool is_whole =
        capture_finish(&attempt->capture, block, attempt->job->config->audit.output ? &run->output : &unwanted);
    program_note_ending(&attempt->job->plan, outcome, block);
    /* The warden looks only now and then. */
    bool is_late = MIN(outcome->cpu_us, outcome->wall_us) > attempt->limits.own_ms * 1000;
    bool met_rlimit = attempt->job->plan.profile->limits.cpu_time && block->exit_code == 128 + SIGXCPU;
    if (block->status != SANDPOOL_OUT_OF_MEMORY && (is_late || met_rlimit)) {
        block->status = SANDPOOL_TIMEOUT;
        block->exit_code = status_exit_code(SANDPOOL_TIMEOUT);
    }
    if (outcome->ending == ENDING_OUTPUT_FULL && block->status == SANDPOOL_TIMEOUT) {
        block->status = SANDPOOL_FAILED;
        block->exit_code = 128 + SIGKILL;
    }
    return is_whole && !attempt->streams[0].failed && !attempt->streams[1].failed ? 0 : fail_memory(error);
}

static int judge_output(struct attempt *attempt, sandpool_error **error)
{
    struct grading *grading = attempt->grading;
    const sandpool_tests *tests = grading->tests;
    const sandpool_test *given = tests_item(tests, attempt->test);
    struct buffer *output = &attempt->streams[0];
    AUTO(buffer_free) struct buffer difference = {0};
    grading->report->tests[attempt->test].verdict = SANDPOOL_VERDICT_ACCEPTED;
    if (tests->checker_code) {
        if (!buffer_reserve(&grading->unchecked, sizeof(struct unchecked)))
            return fail_memory(error);
        buffer_append(&grading->unchecked, &(struct unchecked){attempt->test, *output}, sizeof(struct unchecked));
        grading->unchecked_bytes += output->size;
        *output = (struct buffer){0};
    } else if (given->expected &&
               !outputs_match(tests->comparison, tests->tolerance, (struct span){buffer_text(output), output->size},
                              (struct span){given->expected, given->expected_size}, &difference)) {
        report_fail_test(grading->report, attempt->test, SANDPOOL_VERDICT_WRONG_ANSWER, "%s", buffer_text(&difference));
    }
    return 0;
}

int attempt_judge(struct attempt *attempt, const struct outcome *outcome, sandpool_error **error)
{
    sandpool_report *report = attempt->grading->report;
    const struct plan *plan = &attempt->job->plan;
    size_t test = attempt->test;
    const sandpool_block *block = &report->tests[test].block;
    bool has_mark = remove_mark(&attempt->streams[1], attempt->grading->mark.text);
    TRY(fill_block(attempt, outcome, error));
    bool is_past_cpu = plan->cpu_ms && block->cpu_us > plan->cpu_ms * 1000;
    if (plan->memory && block->peak_bytes > plan->memory)
        report_fail_test(report, test, SANDPOOL_VERDICT_MEMORY_LIMIT, "It needed more than its %s of memory.",
                         show_size(plan->memory).text);
    else if (block->status == SANDPOOL_OUT_OF_MEMORY)
        report_fail_test(report, test, SANDPOOL_VERDICT_MEMORY_LIMIT,
                         "It filled the sandbox's %s of memory, which all its processes and files share.",
                         show_size(plan->profile->limits.memory).text);
    else if (attempt->is_past_limit || outcome->ending == ENDING_OUTPUT_FULL)
        report_fail_test(report, test, SANDPOOL_VERDICT_OUTPUT_LIMIT, "It wrote more than its limit of output.");
    else if (block->status == SANDPOOL_TIMEOUT)
        report_fail_test(report, test, SANDPOOL_VERDICT_TIME_LIMIT, "It needed more than its %s%s.",
                         show_duration(is_past_cpu ? plan->cpu_ms : attempt->limits.own_ms).text,
                         is_past_cpu ? " of CPU time" : "");
    else if (outcome->ending == ENDING_SIGNALLED)
        report_fail_test(report, test, SANDPOOL_VERDICT_RUNTIME_ERROR, "It was ended by signal %d (%s).",
                         outcome->value, strsignal(outcome->value));
    else if (block->exit_code != 0)
        report_fail_test(report, test, SANDPOOL_VERDICT_RUNTIME_ERROR, "It exited with code %d.", block->exit_code);
    else if (attempt->needs_mark && !has_mark)
        report_fail_test(
            report, test, SANDPOOL_VERDICT_RUNTIME_ERROR,
            "It exited with code 0, but early or past a skipped test, so not every assert is known to have run.");
    else
        return judge_output(attempt, error);
    return 0;
}
