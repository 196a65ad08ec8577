#include "warden/channels.h"

#include "base/cleanup.h"
#include "warden/abort.h"

#include <sys/param.h>

/* What is written ahead of the link is what a small answer has to wait behind. */
enum { MOST_UNSENT = 2 * FRAME_CHUNK };

static const struct channel_kind *const *offered;
static const struct settings *own_settings;
static struct channel *first;

/* Of the present round of steps. */
static struct {
    struct buffer *link, *polls;
    struct buffer waiting; /* of struct channel *, one for each poll */
    int64_t deadline;
    uint64_t turn, next_turn; /* those that found the link full go first in the next round */
    bool some_gave_way;
} pass;

void channels_offer(const struct channel_kind *const *kinds, const struct settings *settings)
{
    offered = kinds;
    own_settings = settings;
}

static struct channel **find_link(uint64_t id)
{
    struct channel **link = &first;
    while (*link && (*link)->id != id)
        link = &(*link)->next;
    return link;
}

static void drop_channel(struct channel **link)
{
    AUTO(free_p) struct channel *channel = *link;
    *link = channel->next;
    if (channel->kind->close)
        channel->kind->close(channel);
    buffer_free(&channel->backlog.bytes);
}

static void open_channel(struct channel **link, uint64_t id, struct frame *request)
{
    const struct channel_kind *const *kind = offered;
    while (*kind && !frame_says(request, (*kind)->request))
        kind++;
    if (!*kind)
        return;
    if (!(*link = calloc(1, (*kind)->size)))
        warden_abort("out of memory");
    **link = (struct channel){.id = id, .kind = *kind, .is_ready = true};
    (*kind)->open(*link, own_settings, request);
    if (request->malformed)
        warden_abort("cannot read the request that opens a channel");
}

void channels_receive(uint64_t id, struct frame frame)
{
    struct channel **link = find_link(id);
    struct channel *channel = *link;
    if (!channel)
        open_channel(link, id, &frame);
    else if (frame_says(&frame, CHANNEL_CLOSE))
        drop_channel(link);
    else if (frame_says(&frame, CHANNEL_CREDIT))
        channel->credit += (int64_t)frame_number(&frame);
    else if (channel->kind->hear && !channel->is_finished)
        channel->kind->hear(channel, &frame);
}

void channels_close_all(void)
{
    while (first)
        drop_channel(&first);
}

static void send_backlog(struct channel *channel)
{
    struct inbox *backlog = &channel->backlog;
    struct frame frame;
    if (backlog->bytes.failed)
        warden_abort("out of memory");
    if (backlog->bytes.size == 0)
        return;
    while (channel->credit > 0 && inbox_take(backlog, &frame) > 0) {
        channel->credit -= frame_cost(&frame);
        channel_frame_wrap(pass.link, channel->id, frame);
    }
    if (backlog->taken == backlog->bytes.size) {
        buffer_free(&backlog->bytes);
        backlog->taken = 0;
    } else if (backlog->taken > backlog->bytes.size / 2) {
        inbox_reserve(backlog, 0);
    }
}

int64_t channels_step(struct buffer *link, struct buffer *polls)
{
    pass.link = link;
    pass.polls = polls;
    pass.deadline = INT64_MAX;
    pass.turn = pass.next_turn;
    pass.next_turn = 0;
    pass.some_gave_way = false;
    buffer_truncate(&pass.waiting, 0);
    for (struct channel *channel = first; channel; channel = channel->next) {
        send_backlog(channel);
        if (channel->kind->step && !channel->is_finished)
            channel->kind->step(channel);
        channel->is_ready = false;
        send_backlog(channel);
    }
    if (pass.waiting.failed)
        warden_abort("out of memory");
    return pass.deadline;
}

bool channels_gave_way(void)
{
    return pass.some_gave_way;
}

void channels_note(const struct pollfd *polls)
{
    for (size_t i = 0; i < BUFFER_COUNT(&pass.waiting, struct channel *); i++)
        BUFFER_ITEMS(&pass.waiting, struct channel *)[i]->is_ready |= polls[i].revents != 0;
}

void channel_wait_for(struct channel *channel, int fd, short events)
{
    if (fd < 0 || !events)
        return;
    buffer_append(pass.polls, &(struct pollfd){.fd = fd, .events = events}, sizeof(struct pollfd));
    buffer_append(&pass.waiting, (const void *)&channel, sizeof(void *));
}

void channel_wait_until(int64_t deadline)
{
    pass.deadline = MIN(pass.deadline, deadline);
}

struct buffer *channel_room(struct channel *channel)
{
    if (channel->credit <= 0 || channel->backlog.bytes.size > 0)
        return NULL;
    if (channel->id >= pass.turn && pass.link->size < MOST_UNSENT)
        return pass.link;
    if (channel->id >= pass.turn && !pass.next_turn)
        pass.next_turn = channel->id;
    pass.some_gave_way = true;
    return NULL;
}

void channel_end_bulk(struct channel *channel, size_t start)
{
    frame_end(pass.link, start);
    channel->credit -= (int64_t)(pass.link->size - start - sizeof channel->id - 1);
}

ssize_t channel_send_from(struct channel *channel, struct buffer *room, int fd, size_t most)
{
    size_t start = channel_frame_begin(room, channel->id, CHANNEL_DATA);
    char *bytes = buffer_reserve(room, most);
    if (!bytes)
        warden_abort("out of memory");
    ssize_t got = read(fd, bytes, most);
    if (got <= 0) {
        buffer_truncate(room, start);
        return got;
    }
    buffer_commit(room, (size_t)got);
    channel_end_bulk(channel, start);
    return got;
}

int channel_pass_input(struct channel *channel, struct buffer *input, int fd)
{
    if (input->failed)
        warden_abort("out of memory");
    if (input->size == 0)
        return 0;
    ssize_t written = write(fd, input->data, input->size);
    int result = written < 0 && errno != EAGAIN ? -errno : 0;
    size_t passed = result < 0 ? input->size : (size_t)MAX(written, 0);
    buffer_drop_front(input, passed);
    /* Few frames for keystrokes, and never so late that the host has none left. */
    channel->passed += passed;
    if (channel->passed >= CHANNEL_INPUT_WINDOW / 4) {
        channel_frame_credit(pass.link, channel->id, channel->passed);
        channel->passed = 0;
    }
    if (input->size > 0)
        channel_wait_for(channel, fd, POLLOUT);
    else if (input->capacity > 2 * FRAME_CHUNK || passed < FRAME_CHUNK / 4)
        buffer_free(input);
    return result;
}

void channel_say_ready(struct channel *channel, uint64_t pid)
{
    size_t start = word_begin(&channel->backlog.bytes, CHANNEL_READY);
    frame_add_number(&channel->backlog.bytes, pid);
    frame_end(&channel->backlog.bytes, start);
}

void channel_finish(struct channel *channel, int result, uint64_t detail)
{
    if (channel->is_finished)
        return;
    channel->is_finished = true;
    struct buffer *out = &channel->backlog.bytes;
    size_t start = word_begin(out, CHANNEL_FINISHED);
    frame_add_number(out, result < 0 ? (uint64_t)-result : 0);
    frame_add_number(out, detail);
    frame_end(out, start);
}
