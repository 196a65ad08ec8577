#include "cli/batch.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/text.h"
#include "base/thread.h"
#include "base/units.h"
#include "cli/console.h"
#include "front/api/grade.h"
#include "grade/report.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/param.h>

enum { MOST_TRIES = 60, RETRY_MS = 1000, MOST_FAILURES_IN_A_ROW = 20, DRAW_EVERY_US = 100000, BAR_WIDTH = 30 };

struct job_line {
    int64_t number;
    struct buffer text;
    struct digest hash;
};

static void job_line_free(struct job_line *line)
{
    buffer_free(&line->text);
}

/* Gives how many bytes are unread, which is 0 at the end. A pipe may stay silent for ever. */
static ssize_t read_more(struct batch *batch, sandpool_error **error)
{
    struct pollfd polls[] = {{batch->jobs, POLLIN, 0}, {batch->stop->cancel_event, POLLIN, 0}};
    while (batch->start == batch->end && !batch->is_at_end) {
        if (poll(polls, COUNT(polls), -1) < 0)
            continue;
        ssize_t got = polls[1].revents ? 0 : read(batch->jobs, batch->piece, sizeof batch->piece);
        if (got < 0 && errno != EINTR && errno != EAGAIN)
            return fail_errno(error, "cannot read %s", batch->name);
        batch->is_at_end = got == 0;
        batch->start = 0;
        batch->end = (size_t)MAX(got, 0);
    }
    return (ssize_t)(batch->end - batch->start);
}

/* Gives 1 with the next line that is not blank, or 0 at the end. Of a line past the limit it keeps one byte more. */
static int read_line(struct batch *batch, struct job_line *line, sandpool_error **error)
{
    while (!batch->is_at_end) {
        buffer_truncate(&line->text, 0);
        ssize_t unread = 0;
        for (const char *end = NULL; !end && (unread = read_more(batch, error)) > 0;) {
            const char *bytes = batch->piece + batch->start;
            size_t size = (end = memchr(bytes, '\n', (size_t)unread)) ? (size_t)(end - bytes) : (size_t)unread;
            buffer_append(&line->text, bytes, MIN(size, BODY_MAX_BYTES + 1 - line->text.size));
            batch->start += size + (end != NULL);
        }
        if (unread < 0 || line->text.failed)
            return unread < 0 ? (int)unread : fail_memory(error);
        line->number = ++batch->line;
        if (line->number == 1 && memchr(buffer_text(&line->text), 0, MIN(line->text.size, 64)))
            return fail(error, SANDPOOL_E_INVALID, "%s is not UTF-8 text; unpack it, or save it as UTF-8", batch->name);
        text_trim(&line->text);
        if (line->number == 1 &&
            (text_equal(buffer_text(&line->text), "[") || text_equal(buffer_text(&line->text), "{")))
            return fail(error, SANDPOOL_E_INVALID, "%s must have one whole job on each line, as jq -c writes them",
                        batch->name);
        line->hash = digest_of(buffer_text(&line->text), line->text.size);
        if (line->text.size > 0)
            return 1;
    }
    return 0;
}

int batch_survey(struct batch *batch, sandpool_error **error)
{
    AUTO(job_line_free) struct job_line line = {0};
    off_t start = lseek(batch->jobs, 0, SEEK_CUR);
    int64_t found = 0;
    if (start < 0)
        return 0;
    for (int has_line = 0; (has_line = read_line(batch, &line, error)) != 0; batch->total++) {
        int is_done = has_line < 0 ? has_line : ledger_has(batch->ledger, line.number, &line.hash, error);
        TRY(is_done);
        found += is_done;
    }
    if (found < batch->ledger->tally.graded)
        return fail(error, SANDPOOL_E_INVALID,
                    "%s has results for jobs that %s lacks; remove that file to start again, or give --out another",
                    batch->ledger->path, batch->name);
    batch->line = 0;
    batch->is_at_end = false;
    return lseek(batch->jobs, start, SEEK_SET) < 0 ? fail_errno(error, "cannot read %s", batch->name) : 0;
}

static void erase_bar(struct batch *batch)
{
    if (batch->drawn_at)
        fputs("\r\033[K", stderr);
    batch->drawn_at = 0;
}

static void draw_bar(struct batch *batch)
{
    const struct tally *tally = &batch->ledger->tally;
    int64_t now = clock_now();
    if (now - batch->drawn_at < DRAW_EVERY_US || !isatty(STDERR_FILENO) || isatty(batch->ledger->fd))
        return;
    int64_t done = tally->graded + batch->ungraded;
    double rate = (double)(done - batch->earlier) * 1e6 / (double)MAX(now - batch->began, 1);
    AUTO(buffer_free) struct buffer bar = {0};
    for (int64_t i = 0; batch->total && i < BAR_WIDTH; i++)
        buffer_append_text(&bar, i * batch->total < done * BAR_WIDTH ? "#" : "-");
    buffer_printf(&bar, " %" PRId64, done);
    if (batch->total)
        buffer_printf(&bar, "/%" PRId64, batch->total);
    buffer_printf(&bar, ", %" PRId64 " accepted, %.0f/s", tally->accepted, rate);
    if (batch->total > done && rate > 0)
        buffer_printf(&bar, ", %s left",
                      show_duration((int64_t)((double)(batch->total - done) / rate + 1) * 1000).text);
    fprintf(stderr, "\r%s\033[K", buffer_text(&bar));
    batch->drawn_at = now;
}

static void put_report(struct json_writer *json, const void *report)
{
    report_put_members(report, json);
}

static int grade_here(struct batch *batch, json_object *job, json_object **answer, sandpool_error **error)
{
    AUTO(sandpool_request_free_p) sandpool_request *request = NULL;
    AUTO(sandpool_tests_free_p) sandpool_tests *tests = NULL;
    AUTO(sandpool_report_free_p) sandpool_report *report = NULL;
    AUTO(buffer_free) struct buffer text = {0};
    TRY(sandpool_request_new(&request, error));
    TRY(request_cancel_on(request, batch->stop->cancel_event, EPOLLIN, error));
    TRY(sandpool_tests_new(&tests, error));
    TRY(job_read(job, request, tests, error));
    TRY(sandpool_grade(batch->pool, request, tests, &report, error));
    return json_compose(&text, put_report, report) && (*answer = json_tokener_parse(text.data)) ? 0
                                                                                                : fail_memory(error);
}

static int grade_there(struct batch *batch, json_object *job, json_object **answer, sandpool_error **error)
{
    struct buffer body = {0};
    if (!(body.data = (char *)json_object_to_json_string_length(job, JSON_C_TO_STRING_PLAIN, &body.size)))
        return fail_memory(error);
    return daemon_send(batch->daemon,
                       &(struct daemon_call){"POST", "/grade", .body = &body, .watch = &batch->stop->watch}, answer,
                       error);
}

static bool has_name(const sandpool_error *cause, const char *const *names)
{
    while (*names && !text_equal(*names, sandpool_error_name(cause)))
        names++;
    return *names;
}

static int grade_patiently(struct batch *batch, json_object *job, json_object **answer, sandpool_error **cause)
{
    for (int tries = 1;; tries++) {
        int graded = (batch->pool ? grade_here : grade_there)(batch, job, answer, cause);
        if (graded == 0 || tries == MOST_TRIES || !has_name(*cause, (const char *[]){"busy", "shortage", NULL}) ||
            poll(&(struct pollfd){.fd = batch->stop->cancel_event, .events = POLLIN}, 1, RETRY_MS) > 0)
            return graded;
    }
}

static int grade_line(struct batch *batch, const struct job_line *line, json_object **task_id, json_object **answer,
                      sandpool_error **cause)
{
    AUTO(body_free) struct json_body body = {.place.lines = (size_t)line->number - 1};
    if (line->text.size > BODY_MAX_BYTES)
        return fail(cause, SANDPOOL_E_LIMIT, "the job is larger than %s, which is the limit",
                    show_size(BODY_MAX_BYTES).text);
    TRY(body_feed(&body, line->text.data, line->text.size, cause));
    TRY(body_end(&body, cause));
    if (!json_object_is_type(body.value, json_type_object))
        return fail(cause, SANDPOOL_E_INVALID, "each line must be one job, as a JSON object");
    *task_id = json_object_get(json_object_object_get(body.value, "task_id"));
    json_object_object_del(body.value, "task_id");
    if (batch->profile && !json_object_object_get(body.value, "profile") &&
        json_object_object_add(body.value, "profile", json_object_new_string(batch->profile)) < 0)
        return fail_memory(cause);
    return grade_patiently(batch, body.value, answer, cause);
}

static void note_ungraded(struct batch *batch, const struct job_line *line, const sandpool_error *cause)
{
    bool is_its_own = has_name(cause, (const char *[]){"invalid", "limit", "checker_failed", NULL});
    erase_bar(batch);
    console_say("%s:%" PRId64 ": %s", batch->name, line->number, sandpool_error_message(cause));
    batch->ungraded++;
    batch->ungraded_in_a_row += !is_its_own;
    if (batch->ungraded_in_a_row == MOST_FAILURES_IN_A_ROW)
        error_set(&batch->failure, SANDPOOL_E_ENGINE, "stopped, since %d jobs in a row could not be graded",
                  MOST_FAILURES_IN_A_ROW);
}

static void grade_and_note(struct batch *batch, const struct job_line *line)
{
    AUTO(json_object_put_p) json_object *task_id = NULL;
    AUTO(json_object_put_p) json_object *answer = NULL;
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    int graded = grade_line(batch, line, &task_id, &answer, &cause);
    HOLD(&batch->lock);
    if (batch->failure || (graded < 0 && is_cancelled(batch->stop->cancel_event)))
        return;
    if (graded < 0)
        note_ungraded(batch, line, cause);
    else if (ledger_add(batch->ledger, line->number, &line->hash, task_id, answer, &batch->failure) == 0)
        batch->ungraded_in_a_row = 0;
    if (batch->failure)
        sandpool_request_cancel(batch->stop);
    draw_bar(batch);
}

/* Gives 1 if the line needs grading, 0 if it has its result, and -1 once the batch is to end. */
static int consider_line(struct batch *batch, struct job_line *line)
{
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    int has_line = read_line(batch, line, &cause);
    HOLD(&batch->lock);
    if (has_line < 0 && !batch->failure)
        batch->failure = TAKE(cause);
    if (has_line <= 0 || batch->failure || is_cancelled(batch->stop->cancel_event))
        return -1;
    int is_done = ledger_has(batch->ledger, line->number, &line->hash, &batch->failure);
    return is_done < 0 ? -1 : !is_done;
}

static bool take_job(struct batch *batch, struct job_line *line)
{
    HOLD(&batch->reading);
    int is_wanted = 0;
    while ((is_wanted = consider_line(batch, line)) == 0)
        continue;
    return is_wanted > 0;
}

static void *work(void *batch)
{
    AUTO(job_line_free) struct job_line line = {0};
    while (take_job(batch, &line))
        grade_and_note(batch, &line);
    return NULL;
}

int batch_run(struct batch *batch, int64_t threads, sandpool_error **error)
{
    AUTO(free_p) pthread_t *helpers = calloc((size_t)threads, sizeof *helpers);
    int64_t started = 0;
    batch->began = clock_now();
    batch->earlier = batch->ledger->tally.graded;
    while (helpers && started < threads - 1 && thread_start(work, batch, &helpers[started]))
        started++;
    work(batch);
    while (started > 0)
        pthread_join(helpers[--started], NULL);
    erase_bar(batch);
    return batch->failure ? fail_with(error, &batch->failure) : 0;
}
