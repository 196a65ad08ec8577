#include "front/mcp/process_tools.h"

#include "base/clock.h"
#include "base/signals.h"
#include "http/body.h"
#include "run/process.h"
#include "session/processes.h"
#include "session/streams.h"

#include <inttypes.h>

#define PROCESS TYPED("process", "integer", "The number that start_process gave.")
#define WAIT \
    TYPED("wait", "number", "Seconds to collect output for, unless it exits sooner. 1 if left out, and at most 60.")

enum { LONGEST_WAIT_S = 60, LEAST_WAIT_MS = 100, INPUT_MS = 10000 };

static uint64_t number_of(const struct use *use)
{
    /* Models send it as text too. */
    return (uint64_t)json_member_integer(use->arguments, "process",
                                         strtoll(json_member_text(use->arguments, "process"), NULL, 10));
}

static int read_deadline(const struct use *use, int64_t *deadline, sandpool_error **error)
{
    json_object *wait = use->arguments ? json_object_object_get(use->arguments, "wait") : NULL;
    double seconds = wait ? json_object_get_double(wait) : 1;
    if (!(seconds >= 0 && seconds <= LONGEST_WAIT_S))
        return fail(error, SANDPOOL_E_INVALID, "'wait' is from 0 to %d seconds", LONGEST_WAIT_S);
    *deadline = clock_after_seconds(seconds * 1000 < LEAST_WAIT_MS ? LEAST_WAIT_MS / 1000.0 : seconds);
    return 0;
}

static int collect(struct use *use, sandpool_channel *channel, uint64_t position, int64_t deadline,
                   sandpool_error **error)
{
    AUTO(buffer_free) struct buffer output = {0};
    const sandpool_event *event = NULL;
    char note[96];
    do {
        TRY(stream_read(channel, deadline, use->caller.cancel_fd, &event, error));
        if (event->size > 0 && event->position > position)
            buffer_printf(&output, "[... %" PRIu64 " bytes are no longer kept ...]\n", event->position - position);
        buffer_append(&output, event->size ? event->bytes : "", event->size);
        position = event->size ? event->position + event->size : position;
    } while (event->size > 0 && output.size < LARGEST_READ && !output.failed && clock_now() < deadline);
    use_add_text(use, buffer_text(&output), output.size);
    use->code_failed = event->kind == SANDPOOL_EVENT_EXIT && event->exit.status != SANDPOOL_OK;
    if (event->kind == SANDPOOL_EVENT_EXIT)
        snprintf(note, sizeof note, "%s, exit code %d", sandpool_status_name(event->exit.status), event->exit.code);
    else
        snprintf(note, sizeof note, "still running; read on from position %" PRIu64, position);
    use_add_note(use, "[", note, "]");
    return 0;
}

static void add_number(void *text, const sandpool_process *process)
{
    buffer_printf(text, "[process: %" PRIu64 "]\n", process->number);
}

static int start_process(struct use *use, sandpool_error **error)
{
    AUTO(sandpool_channel_close_p) sandpool_channel *channel = NULL;
    sandpool_request *request = use->request;
    const char *command = NULL;
    int64_t deadline = 0;
    TRY(body_name(use->arguments, "command", &command, error));
    if (!command)
        return fail(error, SANDPOOL_E_INVALID, "'command' must be a string");
    TRY(sandpool_request_set_shell_line(request, command, error));
    TRY(use_read_surroundings(use, error));
    TRY(read_deadline(use, &deadline, error));
    if (json_member_flag(use->arguments, "terminal"))
        TRY(sandpool_request_set_terminal(request, 24, 80, error));
    request->has_open_stdin = json_member_flag(use->arguments, "stdin");
    TRY(use_find_session(use, true, error));
    TRY(sandpool_request_set_session(request, use->caller.session, error));
    request->agent = "mcp";
    TRY(run_start_process(use->mcp->pool, request, add_number, &use->text, &channel, error));
    TRY(read_deadline(use, &deadline, error));
    return collect(use, channel, 0, deadline, error);
}

static int read_process(struct use *use, sandpool_error **error)
{
    AUTO(sandpool_channel_close_p) sandpool_channel *channel = NULL;
    int64_t position = json_member_integer(use->arguments, "position", 0);
    int64_t deadline = 0;
    if (position < 0)
        return fail(error, SANDPOOL_E_INVALID, "'position' is a count of bytes, from 0");
    TRY(read_deadline(use, &deadline, error));
    TRY(use_find_session(use, false, error));
    TRY(process_attach(&use->caller, number_of(use), (uint64_t)position, true, &channel, error));
    return collect(use, channel, (uint64_t)position, deadline, error);
}

static int write_process(struct use *use, sandpool_error **error)
{
    AUTO(sandpool_channel_close_p) sandpool_channel *channel = NULL;
    json_object *text = json_member(use->arguments, "text", json_type_string);
    const sandpool_event *event = NULL;
    bool closes = json_member_flag(use->arguments, "close");
    size_t size = (size_t)json_object_get_string_len(text);
    if (size > MOST_TEXT)
        return fail(error, SANDPOOL_E_LIMIT, "'text' may be 100 KiB long; send more in several calls, or as a file");
    TRY(use_find_session(use, false, error));
    TRY(process_attach(&use->caller, number_of(use), 0, false, &channel, error));
    TRY(stream_write(channel, json_object_get_string(text), size, use->caller.cancel_fd, error));
    TRY(stream_end_input(channel, closes, error));
    TRY(stream_read(channel, clock_after_ms(INPUT_MS), use->caller.cancel_fd, &event, error));
    if (event->kind == SANDPOOL_EVENT_NONE)
        return fail(error, SANDPOOL_E_BUSY, "the process does not read its stdin, and did not get all of the text");
    use_add_note(use, "", "Sent.", "");
    return 0;
}

static void add_process(void *text, const sandpool_process *process)
{
    buffer_printf(text, "%" PRIu64 ": %.200s [", process->number, process->command);
    if (process->is_running)
        buffer_append_text(text, "running]\n");
    else
        buffer_printf(text, "%s, exit code %d]\n", sandpool_status_name(process->exit.status), process->exit.code);
}

static int list_processes(struct use *use, sandpool_error **error)
{
    TRY(use_find_session(use, false, error));
    TRY(process_list(&use->caller, add_process, &use->text, error));
    use_add_note(use, "", use->text.size ? NULL : "[there are no processes]", "");
    return 0;
}

static int stop_process(struct use *use, sandpool_error **error)
{
    const char *signal = json_member_text(use->arguments, "signal");
    TRY(use_find_session(use, false, error));
    TRY(*signal ? process_signal(&use->caller, number_of(use), signal_named(signal), error)
                : process_terminate(&use->caller, number_of(use), error));
    return process_wait(&use->caller, number_of(use), clock_after_ms(LEAST_WAIT_MS), add_process, &use->text, error);
}

// clang-format off
const struct tool process_tools[] = {
    {"start_process", start_process,
     "Starts a shell command that goes on beside other calls, such as a server, and gives its number and first output. "
     "A timeout of run_code does not end it.",
     SCHEMA("\"session\",\"command\"", SESSION_OR_NEW "," TEXT("command", "A line for the shell.") "," SURROUNDINGS ","
            TYPED("timeout", "number", "Seconds after which it is ended.") "," WAIT ","
            TYPED("stdin", "boolean", "Keeps its stdin open for write_process.") ","
            TYPED("terminal", "boolean", "Gives it a terminal in place of pipes."))},
    {"read_process", read_process, "Gives a process's output, and its exit code once it has ended.",
     SCHEMA("\"session\",\"process\"", SESSION "," PROCESS ","
            TYPED("position", "integer", "Where the last read left off. No output before it is given.") "," WAIT)},
    {"write_process", write_process, "Writes to a process's stdin or terminal.",
     SCHEMA("\"session\",\"process\"", SESSION "," PROCESS "," TEXT("text", "End a line with a newline.") ","
            TYPED("close", "boolean", "Closes its stdin afterwards."))},
    {"list_processes", list_processes, "Lists a session's processes.", SCHEMA("\"session\"", SESSION)},
    {"stop_process", stop_process, "Ends a process and all that it started, or only sends it a signal.",
     SCHEMA("\"session\",\"process\"", SESSION "," PROCESS "," TEXT("signal", "Such as INT or HUP."))},
    {0},
};
// clang-format on
