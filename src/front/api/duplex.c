#include "front/api/duplex.h"

#include "base/clock.h"
#include "front/api/events.h"
#include "http/answer.h"
#include "session/streams.h"
#include "wire/duplex.h"

#include <strings.h>

/* Behind TLS, only a write shows that a client has gone. */
enum { PING_MS = 15000, MOST_ROUNDS = 16 };

struct bridge {
    struct task task;
    struct exchange *exchange; /* held */
    int socket;
    sandpool_channel *channel; /* NULL once all has been said; the client then closes */
    bool hears_channel;
    struct inbox heard;
    struct frame input; /* what is left of the client's last DATA */
    struct buffer unsent;
    int64_t last_sent;
    sandpool_exit exit;
    bool has_exit;
};

bool duplex_is_wanted(const struct call *call)
{
    return strcasecmp(call_header(call, MHD_HTTP_HEADER_UPGRADE), DUPLEX_PROTOCOL) == 0;
}

static void put_ending(struct json_writer *json, const void *cause)
{
    if (cause)
        answer_put_error(json, cause);
}

static void say_last(struct bridge *bridge, const sandpool_error *cause)
{
    size_t start = frame_begin(&bridge->unsent, (enum frame_type)DUPLEX_CLOSE);
    bridge->unsent.failed |= bridge->has_exit ? !json_compose(&bridge->unsent, events_put_exit, &bridge->exit)
                                              : !json_compose(&bridge->unsent, put_ending, cause);
    frame_end(&bridge->unsent, start);
    sandpool_channel_close(TAKE(bridge->channel));
    bridge->input.size = 0;
}

/* Gives whether it took any. */
static bool take_output(struct bridge *bridge)
{
    bool has_taken = false;
    for (; bridge->channel && bridge->unsent.size < FRAME_CHUNK; has_taken = true) {
        AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
        const sandpool_event *event = NULL;
        if (stream_take(bridge->channel, &event, &cause) < 0 || event->kind == SANDPOOL_EVENT_END) {
            say_last(bridge, cause);
        } else if (event->kind == SANDPOOL_EVENT_NONE) {
            break;
        } else if (event->kind == SANDPOOL_EVENT_EXIT) {
            bridge->exit = event->exit;
            bridge->has_exit = true;
        } else {
            duplex_write(&bridge->unsent,
                         event->kind == SANDPOOL_EVENT_DATA_END ? DUPLEX_END
                         : event->kind == SANDPOOL_EVENT_STDERR ? DUPLEX_STDERR
                                                                : DUPLEX_DATA,
                         event->size ? event->bytes : "", event->size);
        }
    }
    return has_taken;
}

static bool send_some(struct bridge *bridge)
{
    struct buffer *unsent = &bridge->unsent;
    ssize_t sent = unsent->size ? send(bridge->socket, unsent->data, unsent->size, MSG_NOSIGNAL) : 0;
    if (sent > 0) {
        buffer_drop_front(unsent, (size_t)sent);
        bridge->last_sent = clock_now();
    }
    return !unsent->failed && (sent >= 0 || errno == EAGAIN);
}

/* These give false once the client has gone, or has said what it may not. */
static bool pass_output(struct bridge *bridge)
{
    if (bridge->unsent.size == 0 && clock_now() - bridge->last_sent >= PING_MS * 1000) {
        buffer_free(&bridge->unsent);
        duplex_write(&bridge->unsent, DUPLEX_PING, "", 0);
    }
    if (!send_some(bridge))
        return false;
    while (bridge->unsent.size == 0 && take_output(bridge))
        if (!send_some(bridge))
            return false;
    return true;
}

static bool pass_input(struct bridge *bridge)
{
    for (;;) {
        struct frame *input = &bridge->input;
        ssize_t sent =
            input->size && bridge->channel ? stream_offer(bridge->channel, input->bytes, input->size, NULL) : -1;
        if (sent == 0)
            return true;
        input->bytes += sent > 0 ? sent : 0;
        input->size -= sent > 0 ? (size_t)sent : input->size;
        if (input->size > 0)
            continue;
        int taken = inbox_take(&bridge->heard, input);
        if (taken <= 0)
            return taken == 0;
        enum duplex_word word = (enum duplex_word)input->type;
        if (word == DUPLEX_END && bridge->channel)
            sandpool_channel_end_input(bridge->channel, NULL);
        if (word != DUPLEX_DATA && (input->size > 0 || (word != DUPLEX_END && word != DUPLEX_PING)))
            return false;
    }
}

static bool receive_some(struct bridge *bridge)
{
    ssize_t got = FRAME_CHUNK;
    for (int i = 0; i < MOST_ROUNDS && got == FRAME_CHUNK && bridge->input.size == 0; i++) {
        char *room = inbox_reserve(&bridge->heard, FRAME_CHUNK);
        if (!room || (got = recv(bridge->socket, room, FRAME_CHUNK, 0)) <= 0)
            return room && got < 0 && errno == EAGAIN;
        buffer_commit(&bridge->heard.bytes, (size_t)got);
        if (!pass_input(bridge))
            return false;
    }
    return true;
}

static void prepare(struct task *task, struct buffer *polls)
{
    struct bridge *bridge = (struct bridge *)task;
    short events = (short)((bridge->input.size ? 0 : POLLIN) | (bridge->unsent.size ? POLLOUT : 0));
    buffer_append(polls, &(struct pollfd){bridge->socket, events, 0}, sizeof(struct pollfd));
}

static bool tend(struct task *task, const struct pollfd *polls)
{
    struct bridge *bridge = (struct bridge *)task;
    if (!bridge->hears_channel)
        stream_wake_task(bridge->channel, task);
    bridge->hears_channel = true;
    bool has_gone = (polls->revents & (POLLHUP | POLLERR)) && bridge->input.size > 0;
    return !has_gone && pass_input(bridge) && (!(polls->revents & ~POLLOUT) || receive_some(bridge)) &&
           pass_output(bridge);
}

static void end(struct task *task)
{
    struct bridge *bridge = (struct bridge *)task;
    /* If the session has ended, the client may still hear why. */
    if (bridge->socket >= 0)
        pass_output(bridge);
    sandpool_channel_close(bridge->channel);
    exchange_release(bridge->exchange);
    buffer_free(&bridge->heard.bytes);
    buffer_free(&bridge->unsent);
    free(bridge);
}

int duplex_serve(struct call *call, sandpool_channel **channel, const char *start, sandpool_error **error)
{
    struct bridge *bridge = malloc(sizeof *bridge);
    if (!bridge)
        return fail_memory(error);
    exchange_hold(call->exchange);
    *bridge =
        (struct bridge){{prepare, tend, .end = end}, call->exchange, -1, TAKE(*channel), .last_sent = clock_now()};
    if (start)
        duplex_write(&bridge->unsent, DUPLEX_START, start, strlen(start));
    int result = answer_upgrade(call, DUPLEX_PROTOCOL, !start, error);
    if (result == 0)
        bridge->socket = exchange_await_upgrade(call->exchange, &bridge->heard.bytes);
    if (bridge->socket < 0 || stream_serve_by(bridge->channel, &bridge->task, NULL) < 0)
        end(&bridge->task);
    return result;
}
