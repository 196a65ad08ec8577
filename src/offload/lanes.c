#include "offload/lanes.h"

#include "base/cleanup.h"

#include <sys/param.h>
#include <sys/socket.h>

struct lane *lanes_find(struct lanes *lanes, uint64_t number)
{
    struct lane *lane = &lanes->first;
    while (lane && lane->number != number)
        lane = lane->next;
    return lane;
}

struct lane *lanes_add(struct lanes *lanes, uint64_t number)
{
    struct lane *lane = malloc(sizeof *lane);
    if (!lane)
        return NULL;
    *lane = (struct lane){lanes->first.next, .number = number};
    return lanes->first.next = lane;
}

static void empty(struct lane *lane)
{
    buffer_free(&lane->backlog.bytes);
    buffer_free(&lane->request);
    buffer_free(&lane->body);
}

void lanes_remove(struct lanes *lanes, struct lane *lane)
{
    struct lane **link = &lanes->first.next;
    while (*link != lane)
        link = &(*link)->next;
    *link = lane->next;
    empty(lane);
    free(lane);
}

size_t lanes_size(const struct lanes *lanes)
{
    size_t size = 0;
    for (const struct lane *lane = &lanes->first; lane; lane = lane->next)
        size += lane->backlog.bytes.size + lane->body.size;
    return size;
}

static void release_backlog(struct lane *lane, struct buffer *leaving)
{
    leaving->failed |= lane->backlog.bytes.failed;
    for (struct frame frame; lane->credit > 0 && inbox_take(&lane->backlog, &frame) > 0;) {
        lane->credit -= frame_cost(&frame);
        if (lane->number)
            channel_frame_wrap(leaving, lane->number, frame);
        else
            frame_write(leaving, frame.type, frame.bytes, frame.size);
    }
    if (lane->backlog.taken == lane->backlog.bytes.size) {
        buffer_free(&lane->backlog.bytes);
        lane->backlog.taken = 0;
    }
}

bool lanes_flush(struct lanes *lanes, int socket)
{
    struct buffer *leaving = &lanes->leaving;
    release_backlog(&lanes->first, leaving);
    for (struct lane *lane = lanes->first.next; lane; lane = lane->next)
        release_backlog(lane, leaving);
    if (leaving->failed || leaving->size == 0)
        return !leaving->failed;
    ssize_t sent = send(socket, leaving->data, leaving->size, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0)
        return errno == EAGAIN;
    buffer_drop_front(leaving, (size_t)sent);
    return true;
}

void lanes_free(struct lanes *lanes)
{
    while (lanes->first.next)
        lanes_remove(lanes, lanes->first.next);
    empty(&lanes->first);
    buffer_free(&lanes->leaving);
}

void lane_put_bytes(struct lane *lane, enum frame_type type, const char *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += FRAME_CHUNK)
        frame_write(&lane->backlog.bytes, type, bytes + at, MIN(size - at, FRAME_CHUNK));
}

void lane_put_numbers(struct lane *lane, enum frame_type type, const uint64_t *numbers, size_t count)
{
    struct buffer *out = &lane->backlog.bytes;
    size_t start = frame_begin(out, type);
    frame_add_numbers(out, numbers, count);
    frame_end(out, start);
}

void lane_refuse(struct lane *lane, const sandpool_error *cause)
{
    struct buffer *out = &lane->backlog.bytes;
    size_t start = frame_begin(out, FRAME_REFUSED);
    frame_add_number(out, (uint64_t)-sandpool_error_code(cause));
    frame_add_text(out, sandpool_error_name(cause));
    frame_add_text(out, sandpool_error_message(cause));
    frame_end(out, start);
}
