#include "grade/report.h"

#include "base/text.h"

static const struct graded_test skipped = {
    SANDPOOL_VERDICT_SKIPPED, {.status = SANDPOOL_NOT_RUN, .exit_code = -1}, NULL};

int report_new(size_t count, sandpool_report **report, sandpool_error **error)
{
    AUTO(sandpool_report_free_p) sandpool_report *made = calloc(1, sizeof *made);
    if (!made || !(made->tests = arena_alloc(&made->arena, count * sizeof *made->tests)))
        return fail_memory(error);
    made->count = count;
    report_forget_from(made, 0);
    *report = TAKE(made);
    return 0;
}

void block_free_streams(sandpool_block *block)
{
    buffer_free(&block->out.text);
    buffer_free(&block->err.text);
}

void report_forget_from(sandpool_report *report, size_t index)
{
    for (; index < report->count; index++) {
        block_free_streams(&report->tests[index].block);
        report->tests[index] = skipped;
    }
}

void sandpool_report_free(sandpool_report *report)
{
    if (!report)
        return;
    report_forget_from(report, 0);
    block_free_streams(&report->build);
    for (size_t i = 0; i < BUFFER_COUNT(&report->files, struct fetched_file); i++)
        buffer_free(&BUFFER_ITEMS(&report->files, struct fetched_file)[i].bytes);
    buffer_free(&report->files);
    arena_free(&report->arena);
    free(report);
}

void report_fail_test(sandpool_report *report, size_t index, sandpool_verdict verdict, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO(free_p) char *line = text_format_line(format, arguments);
    va_end(arguments);
    report->tests[index].verdict = verdict;
    report->tests[index].note = line ? arena_text(&report->arena, line) : NULL;
}

const char *sandpool_verdict_name(sandpool_verdict verdict)
{
    static const char *const names[] = {
        [SANDPOOL_VERDICT_ACCEPTED] = "accepted",
        [SANDPOOL_VERDICT_WRONG_ANSWER] = "wrong_answer",
        [SANDPOOL_VERDICT_TIME_LIMIT] = "time_limit",
        [SANDPOOL_VERDICT_MEMORY_LIMIT] = "memory_limit",
        [SANDPOOL_VERDICT_OUTPUT_LIMIT] = "output_limit",
        [SANDPOOL_VERDICT_RUNTIME_ERROR] = "runtime_error",
        [SANDPOOL_VERDICT_COMPILE_ERROR] = "compile_error",
        [SANDPOOL_VERDICT_REJECTED] = "rejected",
        [SANDPOOL_VERDICT_SKIPPED] = "skipped",
    };
    return (size_t)verdict < COUNT(names) ? names[verdict] : "unknown";
}

sandpool_verdict sandpool_report_verdict(const sandpool_report *report)
{
    for (size_t i = 0; i < report->count; i++)
        if (report->tests[i].verdict != SANDPOOL_VERDICT_ACCEPTED)
            return report->tests[i].verdict;
    return SANDPOOL_VERDICT_ACCEPTED;
}

size_t sandpool_report_passed(const sandpool_report *report)
{
    size_t passed = 0;
    for (size_t i = 0; i < report->count; i++)
        passed += report->tests[i].verdict == SANDPOOL_VERDICT_ACCEPTED;
    return passed;
}

const sandpool_block *sandpool_report_build(const sandpool_report *report)
{
    return report->has_build ? &report->build : NULL;
}

const sandpool_block *sandpool_report_test(const sandpool_report *report, size_t index, sandpool_verdict *verdict,
                                           const char **note)
{
    if (index >= report->count)
        return NULL;
    if (verdict)
        *verdict = report->tests[index].verdict;
    if (note)
        *note = report->tests[index].note;
    return &report->tests[index].block;
}

void report_put_members(const sandpool_report *report, struct json_writer *json)
{
    json_put_text(json, "id", report->id.text);
    json_put_text(json, "verdict", sandpool_verdict_name(sandpool_report_verdict(report)));
    json_put_integer(json, "passed", (int64_t)sandpool_report_passed(report));
    json_put_integer(json, "total", (int64_t)report->count);
    json_put_thousandths(json, "duration_ms", (uint64_t)report->duration_us);
    json_put_thousandths(json, "queue_ms", (uint64_t)report->queue_us);
    if (report->has_build) {
        json_open(json, "build", '{');
        json_put_bool(json, "cached", report->was_cached);
        result_put_block_members(&report->build, json);
        json_close(json, '}');
    } else {
        json_put_literal(json, "build", "null");
    }
    json_open(json, "tests", '[');
    for (size_t i = 0; i < report->count; i++) {
        json_open(json, NULL, '{');
        json_put_text(json, "verdict", sandpool_verdict_name(report->tests[i].verdict));
        json_put_text(json, "note", report->tests[i].note);
        result_put_block_members(&report->tests[i].block, json);
        json_close(json, '}');
    }
    json_close(json, ']');
}

void report_put_json(const sandpool_report *report, struct json_writer *json)
{
    json_open(json, NULL, '{');
    report_put_members(report, json);
    json_close(json, '}');
}

int sandpool_report_write_json(const sandpool_report *report, FILE *stream, sandpool_error **error)
{
    struct json_writer json = {.stream = stream};
    report_put_json(report, &json);
    fputc('\n', stream);
    return json_finish(&json) ? 0 : fail_errno(error, "cannot write the report");
}
