#include "session/processes.h"

#include "base/clock.h"
#include "base/text.h"
#include "sandbox/files.h"
#include "sandbox/python.h"
#include "session/egress.h"
#include "session/find.h"
#include "session/records.h"
#include "session/streams.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/param.h>

enum { REMEMBERED = 32, CANCEL_CHECK_MS = 100, SMALL_WINDOW = 4 << 10, OUTPUT_WINDOW = 128 << 10 };

struct process {
    sandpool_process facts;
    struct process *next;
    const char *note;
    struct id record_id;
    struct channel *channel;
    int64_t began;
    bool is_finished; /* its descendants have gone too, and its output has been read */
    uint64_t finish_order;
    size_t users; /* threads that have found it, and may let go of the lock to wait */
    char texts[];
};

/* It lies in the session's arena, and so outlives its task. */
struct processes {
    struct task task;
    struct session *session;
    pthread_mutex_t lock; /* taken before the table's */
    pthread_cond_t changed;
    struct process *newest;
    uint64_t last_number; /* under the table's lock */
    uint64_t finished;
    bool has_ended;
};

static void note_exit(struct session *session, struct process *process, sandpool_exit exit, const char *error)
{
    const struct caller caller = session_as_caller(session);
    AUTO(record_free) struct audit_record record = {0};
    struct json_writer *json = record_begin(&record, "process_end");
    process->facts.is_running = false;
    process->facts.exit = exit;
    if (!json)
        return;
    json_put_text(json, "id", process->record_id.text);
    session_put_origin(session, json);
    json_put_integer(json, "process", (int64_t)process->facts.number);
    json_put_text(json, "status", sandpool_status_name(exit.status));
    json_put_integer(json, "exit_code", exit.code);
    json_put_thousandths(json, "duration_ms", (uint64_t)(clock_now() - process->began));
    json_put_text(json, "error", error);
    pool_record(session->pool, caller.tenant, &record, NULL);
}

static const sandpool_exit own_failure = {SANDPOOL_ERROR, 125, 0};

static void refresh_one(struct session *session, struct process *process)
{
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    struct frame frame;
    sandpool_exit exit;
    for (int taken = 0; !process->is_finished && (taken = channel_take(process->channel, &frame, &cause)) != 0;) {
        if (taken > 0 && process->facts.is_running && stream_read_exit(frame, &exit)) {
            note_exit(session, process, exit, NULL);
            continue;
        }
        if (taken > 0 && channel_read_finish(process->channel, frame, NULL, &cause) >= 0 && process->facts.is_running)
            channel_fail_protocol(process->channel, &cause);
        if (process->facts.is_running)
            note_exit(session, process, own_failure, sandpool_error_message(cause));
        process->is_finished = true;
        process->finish_order = session->processes->finished++;
        session->running--;
    }
}

static void forget(struct process **link)
{
    AUTO(free_p) struct process *process = *link;
    *link = process->next;
    channel_close(process->channel);
}

/* Under the lock. A reader of its output may hear of an exit before the task does, so each question starts with this.
 */
static void refresh(struct processes *all)
{
    for (struct process **link = &all->newest; *link;) {
        refresh_one(all->session, *link);
        if ((*link)->is_finished && (all->finished - (*link)->finish_order > REMEMBERED || all->has_ended) &&
            (*link)->users == 0)
            forget(link);
        else
            link = &(*link)->next;
    }
    pthread_cond_broadcast(&all->changed);
}

static bool tend(struct task *task, const struct pollfd *polls)
{
    (void)polls;
    struct processes *all = (struct processes *)task;
    HOLD(&all->lock);
    refresh(all);
    return true;
}

static void end(struct task *task)
{
    struct processes *all = (struct processes *)task;
    HOLD(&all->lock);
    all->has_ended = true;
    refresh(all);
}

static int start_task(struct session *session, sandpool_error **error)
{
    struct processes *all = arena_alloc(&session->arena, sizeof *all);
    if (!all)
        return fail_memory(error);
    *all = (struct processes){{NULL, tend, .end = end}, session, .lock = PTHREAD_MUTEX_INITIALIZER};
    condition_init(&all->changed);
    TRY(session_pump_locked(session, &all->task, error));
    session->processes = all;
    return 0;
}

int process_reserve(struct session *session, uint64_t *number, sandpool_error **error)
{
    TRY(turn_count_process(session, error));
    HOLD(&session->table->lock);
    TRY(session->processes ? 0 : start_task(session, error));
    TRY(session_start_egress(session, error));
    *number = ++session->processes->last_number;
    return 0;
}

/* With `of_session`, the session's variables come first. */
static int ask_to_start(struct session *session, const struct process_order *order, const struct texts *of_session,
                        bool is_followed, struct channel **channel, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer request = {0};
    size_t start = word_begin(&request, CHANNEL_START);
    frame_add_number(&request, (order->rows ? START_TERMINAL : 0U) | (order->has_stdin ? START_STDIN : 0U) |
                                   (order->argv ? 0U : START_SHELL) | (is_followed ? START_FOLLOWED : 0U) |
                                   (order->is_ungrouped ? START_UNGROUPED : 0U));
    frame_add_number(&request, (uint64_t)order->timeout_ms);
    frame_add_number(&request, (uint64_t)MAX(session->access.profile->session.max_process_time, order->timeout_ms));
    frame_add_number(&request, order->rows);
    frame_add_number(&request, order->columns);
    frame_add_text(&request, order->cwd);
    frame_add_number(&request, of_session->count + order->variables->count);
    for (size_t i = 0; i < of_session->count; i++)
        frame_add_text(&request, of_session->items[i]);
    for (size_t i = 0; i < order->variables->count; i++)
        frame_add_text(&request, order->variables->items[i]);
    frame_add_list(&request, order->argv ? order->argv->items : &order->line, order->argv ? order->argv->count : 1);
    frame_end(&request, start);
    return (is_followed ? channel_open_unsent : channel_open)(&session->access, &request, SMALL_WINDOW, channel, error);
}

static int attach(struct session *session, const struct channel *started, uint64_t position, bool wants_output,
                  sandpool_channel **stream, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer request = {0};
    AUTO(channel_close_p) struct channel *channel = NULL;
    size_t start = word_begin(&request, CHANNEL_ATTACH);
    frame_add_number(&request, channel_number(started));
    frame_add_number(&request, position);
    frame_add_number(&request, wants_output);
    frame_end(&request, start);
    TRY(channel_open(&session->access, &request, OUTPUT_WINDOW, &channel, error));
    return stream_new(session, &channel, CHANNEL_ATTACH, 0, stream, error);
}

static int await_start(const struct session *session, const struct process_order *order, struct channel *channel,
                       int *pid, sandpool_error **error)
{
    const char *program = order->argv ? order->argv->items[0] : "sh";
    uint64_t detail = 0;
    /* Code can stop a supervisor before it has reported, which is no fault of the sandbox. */
    int has_answered = channel_wait(channel, CHANNEL_READER, clock_after_ms(SANDBOX_PATIENCE_MS), -1, error);
    TRY(has_answered);
    int failure = has_answered ? stream_await_ready(channel, &detail, error) : ETIMEDOUT;
    *pid = (int)detail;
    if (failure <= 0)
        return failure;
    if (detail == STEP_FOLDER)
        return sandbox_fail_folder(order->cwd, failure, error);
    if (detail == STEP_PROGRAM)
        return fail_named(error, SANDPOOL_E_INVALID, failure == ENOENT ? "command_not_found" : "command_not_runnable",
                          "cannot start '%.200s' in the image %s: %s", program, buffer_text(&session->image_name),
                          strerror(failure));
    if (failure == ENOSYS)
        return fail(error, SANDPOOL_E_WALL,
                    "the sandbox's kernel has no PR_SET_CHILD_SUBREAPER, without which a process's children could "
                    "outlive its timeout; if it is gVisor, use a newer one");
    if (failure == EAGAIN)
        return fail_named(error, SANDPOOL_E_BUSY, "too_many_processes",
                          "the session has no room for another process; each takes two of limits.pids, and %d may run "
                          "at once",
                          MOST_PROCESSES);
    return fail(error, SANDPOOL_E_INVALID, "the sandbox cannot start a process: %s", strerror(failure));
}

static struct process *new_process(uint64_t number, const struct process_order *order)
{
    size_t line_size = strlen(order->line) + 1;
    size_t cwd_size = strlen(order->cwd) + 1;
    const char *note = order->note ? order->note : "";
    struct process *process = calloc(1, sizeof *process + line_size + cwd_size + strlen(note) + 1);
    if (!process)
        return NULL;
    process->facts = (sandpool_process){number, .command = memcpy(process->texts, order->line, line_size),
                                        .cwd = memcpy(process->texts + line_size, order->cwd, strlen(order->cwd)),
                                        .has_terminal = order->rows > 0, .is_running = true};
    snprintf(process->record_id.text, sizeof process->record_id.text, "%s", order->record_id);
    process->note = memcpy(process->texts + line_size + cwd_size, note, strlen(note) + 1);
    process->began = clock_now();
    return process;
}

const char *process_note(const sandpool_process *process)
{
    return ((const struct process *)process)->note;
}

static void enlist(struct processes *all, struct process *process)
{
    HOLD(&all->lock);
    struct process **link = &all->newest;
    while (*link && (*link)->facts.number > process->facts.number)
        link = &(*link)->next;
    process->next = *link;
    *link = process;
    all->session->running++;
    if (!all->has_ended)
        channel_set_waker(process->channel, CHANNEL_READER, task_waker(&all->task));
    refresh(all);
}

int session_start_process(struct session *session, uint64_t number, const struct process_order *order,
                          sandpool_process_fn *started, void *context, sandpool_channel **stream,
                          sandpool_error **error)
{
    AUTO(free_p) struct process *process = new_process(number, order);
    AUTO(channel_close_p) struct channel *channel = NULL;
    AUTO(sandpool_channel_close_p) sandpool_channel *output = NULL;
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    if (!process)
        return fail_memory(error);
    if (ask_to_start(session, order, &session->variables, stream, &channel, &cause) < 0 ||
        (stream && attach(session, channel, 0, true, &output, &cause) < 0) ||
        await_start(session, order, channel, &process->facts.pid, &cause) < 0) {
        note_exit(session, process, own_failure, sandpool_error_message(cause));
        return fail_with(error, &cause);
    }
    started(context, &process->facts);
    process->channel = TAKE(channel);
    enlist(session->processes, TAKE(process));
    if (stream)
        *stream = TAKE(output);
    return 0;
}

int process_inspect_python(struct session *session, const struct language *python, const char *question, int cancel_fd,
                           struct buffer *report, sandpool_error **error)
{
    AUTO(arena_free) struct arena arena = {0};
    AUTO(channel_close_p) struct channel *channel = NULL;
    AUTO(sandpool_channel_close_p) sandpool_channel *stream = NULL;
    const struct texts *command = &python->command;
    struct texts argv = {arena_extend(&arena, (const void *)command->items, command->count, 1, sizeof(char *)),
                         command->count};
    if (!argv.items)
        return fail_memory(error);
    argv.items[argv.count++] = WIRE_INSPECTOR;
    const struct process_order order = {.argv = &argv,
                                        .cwd = "",
                                        .variables = &(struct texts){(const char *[]){WIRE_INSPECTOR_VARIABLE}, 1},
                                        .timeout_ms = PYTHON_INSPECTION_MS,
                                        .has_stdin = true};
    TRY(ask_to_start(session, &order, &(struct texts){0}, true, &channel, error));
    TRY(attach(session, channel, 0, true, &stream, error));
    TRY(await_start(session, &order, channel, &(int){0}, error));
    TRY(stream_write(stream, question, strlen(question), cancel_fd, error));
    TRY(stream_end_input(stream, true, error));
    int64_t deadline = clock_after_ms(PYTHON_INSPECTION_MS + SANDBOX_PATIENCE_MS);
    for (const sandpool_event *event = NULL; report->size < PYTHON_MOST_REPORT_BYTES && clock_now() < deadline;) {
        TRY(stream_read(stream, deadline, cancel_fd, &event, error));
        if (event->kind == SANDPOOL_EVENT_END)
            break;
        if (event->kind == SANDPOOL_EVENT_STDOUT)
            buffer_append(report, event->bytes, event->size);
    }
    return 0;
}

/* One process, under the lock of all. Start with a zeroed one. */
struct found {
    struct session *session;
    struct processes *all;
    struct process *process;
};

static void found_free(struct found *found)
{
    if (found->process)
        found->process->users--;
    if (found->all && found->all->has_ended)
        refresh(found->all);
    if (found->all)
        pthread_mutex_unlock(&found->all->lock);
    session_release(found->session);
}

static int find_all(const struct caller *caller, struct found *found, sandpool_error **error)
{
    TRY(session_find(caller, &found->session, error));
    pthread_mutex_lock(&found->session->table->lock);
    found->all = found->session->processes;
    pthread_mutex_unlock(&found->session->table->lock);
    if (found->all) {
        pthread_mutex_lock(&found->all->lock);
        refresh(found->all);
    }
    return 0;
}

static int find(const struct caller *caller, uint64_t number, struct found *found, sandpool_error **error)
{
    TRY(find_all(caller, found, error));
    for (struct process *each = found->all ? found->all->newest : NULL; each; each = each->next) {
        if (each->facts.number == number) {
            found->process = each;
            each->users++;
            return 0;
        }
    }
    return fail_named(error, SANDPOOL_E_NOT_FOUND, "process_not_found",
                      "the session has no process %" PRIu64 "; of those that have ended, it remembers the last %d",
                      number, REMEMBERED);
}

static void tell_oldest_first(const struct process *process, sandpool_process_fn *found, void *context)
{
    if (!process)
        return;
    tell_oldest_first(process->next, found, context);
    found(context, &process->facts);
}

int process_list(const struct caller *caller, sandpool_process_fn *tell, void *context, sandpool_error **error)
{
    AUTO(found_free) struct found found = {0};
    TRY(find_all(caller, &found, error));
    tell_oldest_first(found.all ? found.all->newest : NULL, tell, context);
    return 0;
}

int process_attach(const struct caller *caller, uint64_t number, uint64_t position, bool wants_output,
                   sandpool_channel **stream, sandpool_error **error)
{
    AUTO(found_free) struct found found = {0};
    TRY(find(caller, number, &found, error));
    return attach(found.session, found.process->channel, position, wants_output, stream, error);
}

static int wait_until(struct found *found, const bool *flag, bool wanted, int64_t deadline, int cancel_fd,
                      sandpool_error **error)
{
    while (*flag != wanted && clock_now() < deadline) {
        if (is_cancelled(cancel_fd))
            return fail_cancelled(error);
        condition_wait(&found->all->changed, &found->all->lock, MIN(deadline, clock_after_ms(CANCEL_CHECK_MS)));
    }
    return found->all->has_ended ? session_fail_ended(found->session, error) : 0;
}

int process_wait(const struct caller *caller, uint64_t number, int64_t deadline, sandpool_process_fn *tell,
                 void *context, sandpool_error **error)
{
    AUTO(found_free) struct found found = {0};
    TRY(find(caller, number, &found, error));
    TRY(wait_until(&found, &found.process->facts.is_running, false, deadline, caller->cancel_fd, error));
    tell(context, &found.process->facts);
    return 0;
}

int process_signal(const struct caller *caller, uint64_t number, int64_t signal, sandpool_error **error)
{
    AUTO(found_free) struct found found = {0};
    if (signal < 1 || signal >= NSIG)
        return fail(error, SANDPOOL_E_INVALID, "a signal is a number from 1 to %d, or a name such as TERM", NSIG - 1);
    TRY(find(caller, number, &found, error));
    record_session(caller,
                   (struct session_record){"signal", found.session->id.text, .process = (int64_t)number,
                                           .number = signal, .number_name = "signal"},
                   NULL);
    return channel_send_numbers(found.process->channel, CHANNEL_SIGNAL, &(uint64_t){(uint64_t)signal}, 1, error);
}

int process_resize(const struct caller *caller, uint64_t number, int64_t rows, int64_t columns, sandpool_error **error)
{
    AUTO(found_free) struct found found = {0};
    TRY(process_check_size(rows, columns, error));
    TRY(find(caller, number, &found, error));
    if (!found.process->facts.has_terminal)
        return fail(error, SANDPOOL_E_INVALID, "process %" PRIu64 " has no terminal to resize", number);
    return channel_send_numbers(found.process->channel, CHANNEL_RESIZE, (uint64_t[]){(uint64_t)rows, (uint64_t)columns},
                                2, error);
}

int process_check_size(int64_t rows, int64_t columns, sandpool_error **error)
{
    return MIN(rows, columns) >= 1 && MAX(rows, columns) <= UINT16_MAX
               ? 0
               : fail(error, SANDPOOL_E_INVALID, "a terminal has from 1 to 65535 rows, and as many columns");
}

int process_terminate(const struct caller *caller, uint64_t number, sandpool_error **error)
{
    AUTO(found_free) struct found found = {0};
    TRY(find(caller, number, &found, error));
    record_session(caller, (struct session_record){"terminate", found.session->id.text, .process = (int64_t)number},
                   NULL);
    TRY(channel_send(found.process->channel, CHANNEL_TERMINATE, "", 0, error));
    /* A reader that has stalled keeps it from finishing, though by this time all of it has been killed. */
    TRY(wait_until(&found, &found.process->is_finished, true, clock_after_ms(2 * TERMINATE_GRACE_MS), caller->cancel_fd,
                   error));
    return wait_until(&found, &found.process->facts.is_running, false, clock_after_ms(SANDBOX_PATIENCE_MS),
                      caller->cancel_fd, error);
}
