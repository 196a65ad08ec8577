#include "grade/rounds.h"

#include "base/text.h"
#include "grade/fetch.h"
#include "grade/judge.h"
#include "grade/stage.h"

#include <sys/param.h>

enum {
    MOST_UNCHECKED = 32 << 20,
    /* A round trip to the warden takes longer than a quick test, so several are sent at once while tests are quick. */
    MOST_IN_A_ROUND = 64,
    QUICK_US = 20000,
};

struct rounds {
    struct grading *grading;
    struct stage stage;
    struct buffer source;
    bool is_set;     /* for the next test's program, as far as the host knows */
    bool is_marked;  /* a test has run since then */
    size_t size;     /* of the next round */
    bool needs_room; /* the next test was killed for memory that was ours */
};

static void rounds_free(struct rounds *rounds)
{
    stage_free(&rounds->stage);
    buffer_free(&rounds->source);
}

/* How many tests from the next on have its program. */
static size_t count_alike(const struct grading *grading, size_t most)
{
    size_t count = 1;
    while (count < most && grading->next + count < grading->report->count &&
           grading->blocks[grading->next + count] == grading->blocks[grading->next])
        count++;
    return count;
}

/* Policy has not seen this line, which it might refuse. The code ends in an empty line, so the two cannot join. */
static void write_source(struct rounds *rounds, const struct step *step)
{
    const struct grading *grading = rounds->grading;
    const char *finish = step->language->finish;
    bool is_wanted = false;
    for (size_t i = 0, count = count_alike(grading, SIZE_MAX); finish && i < count && !is_wanted; i++)
        is_wanted = test_wants_mark(grading->tests, tests_item(grading->tests, grading->next + i));
    buffer_truncate(&rounds->source, 0);
    buffer_append_text(&rounds->source, step->code);
    const char *place = is_wanted ? strstr(finish, "{mark}") : NULL;
    if (place)
        buffer_printf(&rounds->source, "%.*s%s%s\n", (int)(place - finish), finish, grading->mark.text,
                      place + strlen("{mark}"));
}

static int note_build(sandpool_report *report, const struct stage *stage, sandpool_error **error)
{
    const struct build *build = stage->build;
    if (!build || (report->has_build && report->build.status != SANDPOOL_OK))
        return 0;
    report->was_cached = stage->was_cached && (report->was_cached || !report->has_build);
    report->has_build = true;
    report->build_timed_out = ending_is_a_stop(build->outcome.ending);
    block_free_streams(&report->build);
    program_note_build(&build->outcome, &report->build);
    struct block_stream *streams[] = {&report->build.out, &report->build.err};
    for (size_t i = 0; i < COUNT(streams); i++) {
        text_repair(buffer_text(&build->streams[i]), build->streams[i].size, &streams[i]->text);
        streams[i]->bytes = build->streams[i].size;
    }
    return streams[0]->text.failed || streams[1]->text.failed ? fail_memory(error) : 0;
}

/* The audit log tells how each program ran, and not whether it was right. */
static void note_in_run(struct job *job, size_t index, const sandpool_block *ran)
{
    sandpool_block *block = &BUFFER_ITEMS(&job->result->blocks, sandpool_block)[index];
    block->out.bytes += ran->out.bytes;
    block->err.bytes += ran->err.bytes;
    if (block->status == SANDPOOL_NOT_RUN || block->status == SANDPOOL_OK)
        block->status = ran->status;
    if (job->result->status == SANDPOOL_OK) {
        job->result->status = ran->status;
        job->result->exit_code = ran->exit_code;
        /* The record's exception is read from this. */
        if (ran->status != SANDPOOL_OK)
            buffer_append(&block->err.text, buffer_text(&ran->err.text), ran->err.text.size);
    }
}

static void fail_unbuilt(struct rounds *rounds)
{
    struct grading *grading = rounds->grading;
    const struct outcome *outcome = &rounds->stage.build->outcome;
    const char *note = ending_is_a_stop(outcome->ending) ? "The build was stopped at its time limit."
                       : outcome->killed_for_memory      ? "The compiler ran out of memory."
                                                         : "The program did not compile.";
    note_in_run(rounds->stage.job, grading->blocks[grading->next], &grading->report->build);
    for (size_t count = count_alike(grading, SIZE_MAX); count > 0; count--)
        report_fail_test(grading->report, grading->next++, SANDPOOL_VERDICT_COMPILE_ERROR, "%s", note);
    grading->has_stopped = grading->tests->stops_on_failure;
}

static int set_stage(struct rounds *rounds, sandpool_error **error)
{
    struct grading *grading = rounds->grading;
    const struct step *step =
        &BUFFER_ITEMS(&rounds->stage.job->plan.steps, struct step)[grading->blocks[grading->next]];
    write_source(rounds, step);
    if (rounds->source.failed)
        return fail_memory(error);
    int is_built = stage_set(&rounds->stage, step, buffer_text(&rounds->source), count_alike(grading, 2) == 1, error);
    TRY(is_built);
    TRY(note_build(grading->report, &rounds->stage, error));
    TRY(is_built && rounds->needs_room ? stage_make_room(&rounds->stage, error) : 0);
    rounds->is_set = is_built;
    rounds->is_marked = false;
    rounds->size = 1;
    if (!is_built)
        fail_unbuilt(rounds);
    return 0;
}

static struct execution execution_for(struct rounds *rounds, struct attempt *attempt, size_t place, size_t count)
{
    const struct grading *grading = rounds->grading;
    struct execution execution = stage_execution(&rounds->stage, attempt->limits);
    /* A mark changes access times, so a program's last test needs one too. */
    bool has_earlier = grading->next > 0 && grading->blocks[grading->next - 1] == grading->blocks[grading->next];
    if (rounds->is_marked || place > 0)
        execution.flags |= RUN_IF_UNCHANGED;
    else if (has_earlier || count_alike(grading, 2) > 1)
        execution.flags |= RUN_MARKS;
    execution.flags |= place + 1 < count ? RUN_IS_FOLLOWED : 0U;
    execution.output = attempt_take_output;
    execution.context = attempt;
    return execution;
}

static size_t choose_count(const struct rounds *rounds)
{
    enum { FRAME_ALLOWANCE = 256 };
    const struct grading *grading = rounds->grading;
    size_t each = FRAME_ALLOWANCE + grading->request->variable_bytes;
    for (size_t i = 0; i < rounds->stage.command.count; i++)
        each += strlen(rounds->stage.command.items[i]) + 1;
    /* The proxy's frames would have to pass those that wait. */
    size_t most = rounds->stage.job->plan.profile->egress.count ? 1 : count_alike(grading, rounds->size);
    size_t count = 0;
    for (size_t bytes = 0; count < most; count++)
        if ((bytes += each + tests_item(grading->tests, grading->next + count)->input_size) > SANDBOX_MOST_AHEAD)
            break;
    return MAX(count, 1);
}

static int send_round(struct rounds *rounds, size_t count, sandpool_error **error)
{
    struct job *job = rounds->stage.job;
    for (size_t place = 0; place < count; place++) {
        struct attempt attempt = attempt_begin(rounds->grading, job, rounds->grading->next + place);
        const sandpool_test *test = tests_item(rounds->grading->tests, attempt.test);
        const struct execution execution = execution_for(rounds, &attempt, place, count);
        TRY(test->input_size ? sandbox_send_stdin(job->sandbox, test->input, test->input_size, error) : 0);
        TRY(sandbox_send_execution(job->sandbox, &execution, error));
    }
    return 0;
}

/* Gives 1 if the test ran, or 0 if it must run again on a stage that is set anew. */
static int await_test(struct rounds *rounds, size_t place, size_t count, sandpool_error **error)
{
    struct grading *grading = rounds->grading;
    struct job *job = rounds->stage.job;
    AUTO(attempt_free) struct attempt attempt = attempt_begin(grading, job, grading->next);
    struct outcome outcome;
    TRY(tests_item(grading->tests, attempt.test)->input_size ? sandbox_await_stdin(job->sandbox, error) : 0);
    TRY(stage_await(&rounds->stage, execution_for(rounds, &attempt, place, count), &outcome, error));
    /* Else a sandbox could keep the job going round. */
    if (outcome.ending == ENDING_CHANGED)
        return rounds->is_marked ? 0 : conversation_fail_protocol(&job->sandbox->conversation, error);
    rounds->needs_room = !rounds->needs_room && outcome.killed_for_memory && stage_has_idle_libraries(&rounds->stage) &&
                         (!job->plan.memory || outcome.peak_bytes <= job->plan.memory);
    if (rounds->needs_room)
        return 0;
    TRY(attempt_judge(&attempt, &outcome, error));
    const struct graded_test *graded = &grading->report->tests[attempt.test];
    note_in_run(job, grading->blocks[attempt.test], &graded->block);
    rounds->is_marked = true;
    rounds->size = outcome.wall_us < QUICK_US ? MIN(rounds->size + 1, MOST_IN_A_ROUND) : 1;
    grading->has_stopped = grading->tests->stops_on_failure && graded->verdict != SANDPOOL_VERDICT_ACCEPTED;
    rounds->is_set = count_alike(grading, 2) > 1;
    grading->next++;
    return 1;
}

static bool has_more(const struct grading *grading)
{
    return grading->next < grading->report->count && !grading->has_stopped && grading->unchecked_bytes < MOST_UNCHECKED;
}

static int run_round(struct rounds *rounds, sandpool_error **error)
{
    struct sandbox *sandbox = rounds->stage.job->sandbox;
    size_t count = choose_count(rounds);
    size_t place = 0;
    int ran = send_round(rounds, count, error);
    for (ran = ran < 0 ? ran : 1; ran > 0 && place < count && has_more(rounds->grading); place++)
        ran = await_test(rounds, place, count, error);
    sandbox->conversation.broken |= ran < 0;
    sandbox_abandon_executions(sandbox, count - place);
    rounds->is_set &= ran > 0;
    return MIN(ran, 0);
}

int rounds_run(struct job *job, void *context, sandpool_error **error)
{
    struct grading *grading = context;
    AUTO(rounds_free)
    struct rounds rounds = {grading,
                            .stage = {job, .compile_timeout_ms = grading_compile_timeout(grading, job->plan.profile)}};
    while (has_more(grading))
        TRY(rounds.is_set ? run_round(&rounds, error) : set_stage(&rounds, error));
    grading->last_sandbox = lease_identity(&job->lease);
    return fetch_files(job->sandbox, grading->tests->fetched, grading->report, error);
}
