#include "session/streams.h"

#include "base/clock.h"
#include "base/files.h"
#include "session/find.h"
#include "session/records.h"

#include <signal.h>
#include <string.h>
#include <sys/param.h>

enum { PORT_WINDOW = 512 << 10 };

struct sandpool_channel {
    struct session *session;
    struct channel *channel;
    enum channel_word request;
    uint64_t left; /* of a file */
    bool has_exited, has_ended_input;
    sandpool_event event;
};

int stream_new(struct session *session, struct channel **channel, enum channel_word request, uint64_t size,
               sandpool_channel **stream, sandpool_error **error)
{
    sandpool_channel *made = malloc(sizeof *made);
    if (!made)
        return fail_memory(error);
    session_hold(session);
    *made = (sandpool_channel){session, TAKE(*channel), request, .left = size};
    *stream = made;
    return 0;
}

void sandpool_channel_close(sandpool_channel *channel)
{
    if (!channel)
        return;
    channel_close(channel->channel);
    session_release(channel->session);
    free(channel);
}

bool stream_read_exit(struct frame frame, sandpool_exit *exit)
{
    static const sandpool_status statuses[EXIT_CAUSES] = {SANDPOOL_FAILED, SANDPOOL_TIMEOUT, SANDPOOL_CANCELLED,
                                                          SANDPOOL_OUT_OF_MEMORY};
    uint64_t cause = frame_number(&frame);
    uint64_t code = frame_number(&frame);
    uint64_t signal = frame_number(&frame);
    if (!frame_says(&frame, CHANNEL_EXIT) || !frame_complete(&frame) || cause >= EXIT_CAUSES || code > UINT8_MAX ||
        signal >= NSIG)
        return false;
    /* A process that ends well on SIGTERM has still run out of time. */
    *exit = (sandpool_exit){cause || code ? statuses[cause] : SANDPOOL_OK, cause == EXIT_TIMED_OUT ? 124 : (int)code,
                            (int)signal};
    return true;
}

static bool read_output(sandpool_channel *stream, struct frame frame, sandpool_event *event)
{
    if (stream->has_exited)
        return false;
    if ((stream->has_exited = stream_read_exit(frame, &event->exit))) {
        event->kind = SANDPOOL_EVENT_EXIT;
        return true;
    }
    uint64_t which = frame_number(&frame);
    event->position = frame_number(&frame);
    event->kind = which == 1 ? SANDPOOL_EVENT_STDOUT : SANDPOOL_EVENT_STDERR;
    event->bytes = frame.bytes;
    event->size = frame.size;
    return frame_says(&frame, CHANNEL_OUTPUT) && !frame.malformed && (which == 1 || which == 2) &&
           event->position < INT64_MAX / 2;
}

static bool read_change(struct frame frame, sandpool_event *event)
{
    uint64_t change = frame_number(&frame);
    *event = (sandpool_event){SANDPOOL_EVENT_CHANGE, .change = (sandpool_change)(change % CHANGES),
                              .path = frame_text(&frame)};
    return frame_says(&frame, CHANNEL_CHANGE) && frame_complete(&frame) && change < CHANGES &&
           (change == CHANGE_OVERFLOW ? !*event->path : path_stays_inside(event->path));
}

static bool read_event(sandpool_channel *stream, struct frame frame, sandpool_event *event)
{
    if (stream->request == CHANNEL_ATTACH)
        return read_output(stream, frame, event);
    if (stream->request == CHANNEL_WATCH)
        return read_change(frame, event);
    if (stream->request == CHANNEL_CONNECT && frame_says(&frame, CHANNEL_END)) {
        event->kind = SANDPOOL_EVENT_DATA_END;
        return true;
    }
    *event = (sandpool_event){SANDPOOL_EVENT_DATA, frame.bytes, .size = frame.size};
    if (stream->request == CHANNEL_READ && frame.size > stream->left)
        return false;
    stream->left -= stream->request == CHANNEL_READ ? frame.size : 0;
    return frame_says(&frame, CHANNEL_DATA) && frame.size > 0;
}

static int explain_finish(const sandpool_channel *stream, int failure, sandpool_error **error)
{
    if (failure == 0 && stream->left > 0)
        return fail(error, SANDPOOL_E_INVALID, "the file shrank while it was being read; read it again");
    if (failure <= 0)
        return failure;
    if (failure == ESRCH)
        return fail_named(error, SANDPOOL_E_NOT_FOUND, "process_not_found", "the process is no longer remembered");
    if (failure == EPIPE && stream->request == CHANNEL_ATTACH)
        return fail_named(error, SANDPOOL_E_INVALID, "stdin_closed",
                          "the process takes no input: it has ended or closed its stdin, or was started without one");
    if (failure == ENOSPC && stream->request == CHANNEL_WATCH)
        return fail(error, SANDPOOL_E_LIMIT, "the session's watches have reached their limit of 4,096 folders");
    return fail_named(error, SANDPOOL_E_INVALID, "stream_broken", "the stream broke off in the sandbox: %s",
                      strerror(failure));
}

int stream_take(sandpool_channel *stream, const sandpool_event **event, sandpool_error **error)
{
    struct frame frame;
    *event = &stream->event;
    if (stream->event.kind == SANDPOOL_EVENT_END)
        return 0;
    stream->event = (sandpool_event){0};
    int taken = channel_take(stream->channel, &frame, error);
    if (taken <= 0)
        return taken;
    if (!frame_says(&frame, CHANNEL_FINISHED))
        return read_event(stream, frame, &stream->event) ? 0 : channel_fail_protocol(stream->channel, error);
    stream->event.kind = SANDPOOL_EVENT_END;
    return explain_finish(stream, channel_read_finish(stream->channel, frame, NULL, error), error);
}

int stream_read(sandpool_channel *stream, int64_t deadline, int cancel_fd, const sandpool_event **event,
                sandpool_error **error)
{
    for (int may_take = 1; may_take > 0;) {
        TRY(stream_take(stream, event, error));
        if ((*event)->kind != SANDPOOL_EVENT_NONE)
            break;
        /* A file's bytes wait for nothing. */
        if (stream->request == CHANNEL_READ && deadline == INT64_MAX)
            TRY(channel_await(stream->channel, CHANNEL_READER, error));
        else
            TRY(may_take = channel_wait(stream->channel, CHANNEL_READER, deadline, cancel_fd, error));
    }
    return 0;
}

int sandpool_channel_read(sandpool_channel *channel, double seconds, const sandpool_event **event,
                          sandpool_error **error)
{
    return stream_read(channel, clock_after_seconds(seconds), -1, event, error);
}

static int check_takes_input(const sandpool_channel *stream, sandpool_error **error)
{
    return stream->request == CHANNEL_ATTACH || stream->request == CHANNEL_CONNECT
               ? 0
               : fail(error, SANDPOOL_E_INVALID, "only the channel of a process or of a connection takes input");
}

ssize_t stream_offer(sandpool_channel *stream, const void *bytes, size_t size, sandpool_error **error)
{
    TRY(check_takes_input(stream, error));
    size_t room = channel_room(stream->channel);
    size = MIN(size, room);
    TRY(size ? channel_send(stream->channel, CHANNEL_DATA, bytes, size, error) : 0);
    return (ssize_t)size;
}

int stream_write(sandpool_channel *stream, const void *bytes, size_t size, int cancel_fd, sandpool_error **error)
{
    for (size_t at = 0; at < size;) {
        ssize_t sent = stream_offer(stream, (const char *)bytes + at, size - at, error);
        TRY(sent ? (int)sent : channel_wait(stream->channel, CHANNEL_WRITER, INT64_MAX, cancel_fd, error));
        at += (size_t)sent;
    }
    return 0;
}

int sandpool_channel_write(sandpool_channel *channel, const void *bytes, size_t size, sandpool_error **error)
{
    return stream_write(channel, bytes, size, -1, error);
}

int stream_end_input(sandpool_channel *stream, bool closes_stdin, sandpool_error **error)
{
    TRY(check_takes_input(stream, error));
    /* On a terminal each one is a byte of input, which takes no credit. */
    if (stream->has_ended_input)
        return 0;
    stream->has_ended_input = true;
    return channel_send_numbers(stream->channel, CHANNEL_END, &(uint64_t){closes_stdin}, 1, error);
}

int sandpool_channel_end_input(sandpool_channel *channel, sandpool_error **error)
{
    return stream_end_input(channel, true, error);
}

static void set_wakers(sandpool_channel *stream, struct waker waker)
{
    channel_set_waker(stream->channel, CHANNEL_READER, waker);
    channel_set_waker(stream->channel, CHANNEL_WRITER, waker);
}

int stream_wake(sandpool_channel *stream, struct waker waker, sandpool_error **error)
{
    TRY(session_pump(stream->session, NULL, error));
    set_wakers(stream, waker);
    return 0;
}

int stream_serve_by(sandpool_channel *stream, struct task *task, sandpool_error **error)
{
    /* The task may end, and close the stream, before this returns. */
    AUTO(session_release_p) struct session *session = stream->session;
    session_hold(session);
    return session_pump(session, task, error);
}

void stream_wake_task(sandpool_channel *stream, struct task *task)
{
    set_wakers(stream, task_waker(task));
}

int stream_await_ready(struct channel *channel, uint64_t *detail, sandpool_error **error)
{
    struct frame frame;
    TRY(channel_receive(channel, &frame, error));
    if (!frame_says(&frame, CHANNEL_READY)) {
        int failure = channel_read_finish(channel, frame, detail, error);
        return failure ? failure : channel_fail_protocol(channel, error);
    }
    *detail = frame_number(&frame);
    return frame_complete(&frame) && *detail <= INT32_MAX ? 0 : channel_fail_protocol(channel, error);
}

static int fail_to_connect(unsigned port, int failure, sandpool_error **error)
{
    if (failure <= 0)
        return failure;
    if (failure == ECONNREFUSED)
        return fail_named(error, SANDPOOL_E_NOT_FOUND, "connection_refused",
                          "nothing listens on port %u of the sandbox's loopback; start the server, or wait for it",
                          port);
    return fail(error, SANDPOOL_E_INVALID, "cannot connect to port %u in the sandbox: %s", port,
                failure == EAFNOSUPPORT ? "its profile has 'ip_sockets: false'"
                : failure == EACCES     ? "that is sandpool's own proxy"
                                        : strerror(failure));
}

int session_connect(const struct caller *caller, unsigned port, sandpool_channel **stream, sandpool_error **error)
{
    enum { CONNECT_MS = 10000 };
    AUTO(session_release_p) struct session *session = NULL;
    AUTO(buffer_free) struct buffer request = {0};
    AUTO(channel_close_p) struct channel *channel = NULL;
    if (port == 0 || port > UINT16_MAX)
        return fail(error, SANDPOOL_E_INVALID, "a port is a number from 1 to 65535");
    TRY(session_find(caller, &session, error));
    TRY(record_session(
        caller, (struct session_record){"connect", session->id.text, .number = port, .number_name = "port"}, error));
    size_t start = word_begin(&request, CHANNEL_CONNECT);
    frame_add_number(&request, port);
    frame_end(&request, start);
    TRY(channel_open(&session->access, &request, PORT_WINDOW, &channel, error));
    /* A server with a full backlog keeps it waiting, which is no fault of the sandbox. */
    int has_answered = channel_wait(channel, CHANNEL_READER, clock_after_ms(CONNECT_MS), caller->cancel_fd, error);
    TRY(has_answered);
    TRY(fail_to_connect(port, has_answered ? stream_await_ready(channel, &(uint64_t){0}, error) : ETIMEDOUT, error));
    return stream_new(session, &channel, CHANNEL_CONNECT, 0, stream, error);
}
