#include "sandbox/channels.h"

#include "base/clock.h"
#include "base/lock.h"

#include <sys/eventfd.h>
#include <sys/param.h>

/* A link may have to keep its stream alive. */
enum { TEND_MS = 1000 };

struct access access_take(struct multiplexer *multiplexer, const struct profile *profile)
{
    HOLD(&multiplexer->lock);
    multiplexer->holds++;
    return (struct access){multiplexer, multiplexer->epoch, profile};
}

void access_free(struct access *access)
{
    if (access->multiplexer)
        stream_release(TAKE(access->multiplexer));
}

static void say_close(struct channel *channel)
{
    struct buffer *leaving = &channel->multiplexer->leaving;
    if (!channel->ending)
        frame_end(leaving, channel_frame_begin(leaving, channel->number, CHANNEL_CLOSE));
}

/* The scrub that follows closes them in the warden. */
void access_revoke(const struct access *access, const char *reason)
{
    struct multiplexer *multiplexer = access->multiplexer;
    HOLD(&multiplexer->lock);
    multiplexer->epoch++;
    multiplexer->revocation = reason;
    multiplexer->is_frozen = false;
    for (struct channel *channel = TAKE(multiplexer->channels); channel; channel = channel->next)
        stream_end_channel(channel, SANDPOOL_E_GONE, reason);
    multiplexer->channel_count = 0;
}

void access_freeze(const struct access *access, bool freezes)
{
    HOLD(&access->multiplexer->lock);
    access->multiplexer->is_frozen = freezes && access->epoch == access->multiplexer->epoch;
}

const char reason_parked[] = "it was parked";

int fail_revoked(const char *reason, sandpool_error **error)
{
    return reason == reason_parked
               ? fail_named(
                     error, SANDPOOL_E_BUSY, "session_parked",
                     "the session was parked meanwhile, which ends its processes and streams; ask again, and it wakes")
               : fail(error, SANDPOOL_E_GONE, "the session has ended: %s; open a new one", reason);
}

void access_cancel(const struct access *access, enum channel_word request)
{
    struct multiplexer *multiplexer = access->multiplexer;
    HOLD(&multiplexer->lock);
    for (struct channel *each = multiplexer->channels; each && access->epoch == multiplexer->epoch; each = each->next) {
        if (each->request == request) {
            say_close(each);
            stream_end_channel(each, SANDPOOL_E_CANCELLED, NULL);
        }
    }
    stream_send(multiplexer);
}

static int fail_ended(struct multiplexer *multiplexer, sandpool_code ending, const char *reason, sandpool_error **error)
{
    if (ending == SANDPOOL_E_GONE)
        return fail_revoked(reason, error);
    return ending == SANDPOOL_E_CANCELLED ? fail(error, SANDPOOL_E_CANCELLED, "the transfer was cancelled")
                                          : multiplexer_fail(multiplexer, error);
}

int channel_open_unsent(const struct access *access, const struct buffer *request, size_t window,
                        struct channel **channel, sandpool_error **error)
{
    struct multiplexer *multiplexer = access->multiplexer;
    struct frame frame;
    AUTO(free_p) struct channel *made = malloc(sizeof *made);
    if (!made || request->failed || inbox_take(&(struct inbox){.bytes = *request}, &frame) <= 0)
        return fail_memory(error);
    HOLD(&multiplexer->lock);
    if (access->epoch != multiplexer->epoch)
        return fail_ended(multiplexer, SANDPOOL_E_GONE, multiplexer->revocation, error);
    if (multiplexer->fault)
        return multiplexer_fail(multiplexer, error);
    if (multiplexer->is_frozen)
        return fail_revoked(reason_parked, error);
    if (multiplexer->channel_count == MOST_CHANNELS)
        return fail(error, SANDPOOL_E_BUSY, "the session has %d streams open, which is the limit; close some",
                    MOST_CHANNELS);
    *made = (struct channel){multiplexer->channels,         multiplexer, ++multiplexer->last_number,
                             (enum channel_word)frame.type, window,      .credit = CHANNEL_INPUT_WINDOW};
    multiplexer->channels = made;
    multiplexer->channel_count++;
    multiplexer->holds++;
    channel_frame_wrap(&multiplexer->leaving, made->number, frame);
    channel_frame_credit(&multiplexer->leaving, made->number, window);
    *channel = TAKE(made);
    return 0;
}

int channel_open(const struct access *access, const struct buffer *request, size_t window, struct channel **channel,
                 sandpool_error **error)
{
    TRY(channel_open_unsent(access, request, window, channel, error));
    HOLD(&access->multiplexer->lock);
    stream_send(access->multiplexer);
    return 0;
}

static void detach(struct channel *channel)
{
    struct multiplexer *multiplexer = channel->multiplexer;
    HOLD(&multiplexer->lock);
    struct channel **link = &multiplexer->channels;
    while (*link && *link != channel)
        link = &(*link)->next;
    if (!*link)
        return;
    *link = channel->next;
    multiplexer->channel_count--;
    say_close(channel);
    /* These hold nothing once they have finished, and the pump's next tick will do. */
    bool can_wait = channel->request == CHANNEL_START || channel->request == CHANNEL_ATTACH;
    if (!can_wait || !channel->is_finished || multiplexer->pump_wake < 0)
        stream_send(multiplexer);
}

void channel_close(struct channel *channel)
{
    if (!channel)
        return;
    detach(channel);
    stream_release(channel->multiplexer);
    buffer_free(&channel->taking.bytes);
    buffer_free(&channel->arrived);
    free(channel);
}

uint64_t channel_number(const struct channel *channel)
{
    return channel->number;
}

static int take_more(struct channel *channel, sandpool_error **error)
{
    struct multiplexer *multiplexer = channel->multiplexer;
    HOLD(&multiplexer->lock);
    if (channel->ending && channel->arrived.size == 0)
        return fail_ended(multiplexer, channel->ending, channel->reason, error);
    struct buffer used = channel->taking.bytes;
    channel->owed += used.size;
    channel->taking = (struct inbox){.bytes = channel->arrived};
    /* An idle stream keeps no memory. A transfer is never idle, and would only ask for the same again. */
    if (channel->request != CHANNEL_READ && channel->arrived.size == 0) {
        buffer_free(&used);
        buffer_free(&channel->taking.bytes);
    }
    buffer_truncate(&used, 0);
    channel->arrived = used;
    if (channel->owed >= channel->window / 4 && !channel->is_finished) {
        channel_frame_credit(&multiplexer->leaving, channel->number, channel->owed);
        channel->owed = 0;
        stream_send(multiplexer);
    }
    return 0;
}

int channel_take(struct channel *channel, struct frame *frame, sandpool_error **error)
{
    if (inbox_take(&channel->taking, frame) <= 0) {
        TRY(take_more(channel, error));
        if (inbox_take(&channel->taking, frame) <= 0)
            return 0;
    }
    TRY(multiplexer_read_refusal(channel->multiplexer, *frame, error));
    return 1;
}

static size_t room_of(struct channel *channel)
{
    struct multiplexer *multiplexer = channel->multiplexer;
    if (channel->ending || channel->is_finished)
        return FRAME_CHUNK;
    if (multiplexer->leaving.size >= MOST_UNSENT) {
        channel->wants_room = multiplexer->some_want_room = true;
        return 0;
    }
    return (size_t)MIN(MAX(channel->credit, 0), FRAME_CHUNK);
}

size_t channel_room(struct channel *channel)
{
    HOLD(&channel->multiplexer->lock);
    return room_of(channel);
}

int channel_send(struct channel *channel, enum channel_word word, const void *bytes, size_t size,
                 sandpool_error **error)
{
    struct multiplexer *multiplexer = channel->multiplexer;
    HOLD(&multiplexer->lock);
    if (channel->ending)
        return fail_ended(multiplexer, channel->ending, channel->reason, error);
    if (channel->is_finished)
        return 0;
    if (multiplexer->is_frozen && word == CHANNEL_END && channel->request == CHANNEL_WRITE)
        return fail_revoked(reason_parked, error);
    /* A file takes its bytes as fast as they come. */
    if (word == CHANNEL_DATA && channel->request != CHANNEL_WRITE)
        channel->credit -= (int64_t)size;
    channel_frame_wrap(&multiplexer->leaving, channel->number,
                       (struct frame){(enum frame_type)word, bytes, .size = size});
    stream_send(multiplexer);
    return 0;
}

int channel_send_numbers(struct channel *channel, enum channel_word word, const uint64_t *numbers, size_t count,
                         sandpool_error **error)
{
    AUTO(buffer_free) struct buffer fields = {0};
    frame_add_numbers(&fields, numbers, count);
    return fields.failed ? fail_memory(error) : channel_send(channel, word, buffer_text(&fields), fields.size, error);
}

void channel_set_waker(struct channel *channel, enum channel_side side, struct waker waker)
{
    HOLD(&channel->multiplexer->lock);
    channel->wakers[side] = waker;
}

void wake_by_eventfd(void *fd)
{
    eventfd_write(*(int *)fd, 1);
}

/* If that side cannot go on, sets its waker, and gives what else to poll. */
static bool may_go_on(struct channel *channel, enum channel_side side, struct waker waker, struct pollfd *link)
{
    struct multiplexer *multiplexer = channel->multiplexer;
    HOLD(&multiplexer->lock);
    channel->wakers[side] = (struct waker){0};
    bool has_pump = multiplexer->pump_wake >= 0;
    for (int tries = 0; tries < 2; tries++) {
        if (channel->ending ||
            (side == CHANNEL_WRITER ? room_of(channel) > 0
                                    : channel->arrived.size > 0 || channel->taking.taken < channel->taking.bytes.size))
            return true;
        if (tries == 0 && (has_pump || !stream_move_for_others(multiplexer)))
            break;
    }
    channel->wakers[side] = waker;
    *link = has_pump ? (struct pollfd){.fd = -1} : stream_poll(multiplexer);
    return false;
}

int channel_wait(struct channel *channel, enum channel_side side, int64_t deadline, int cancel_fd,
                 sandpool_error **error)
{
    struct pollfd polls[3] = {{.fd = cancel_fd, .events = POLLIN}};
    if (may_go_on(channel, side, (struct waker){0}, &polls[2]))
        return 1;
    AUTO(close_p) int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd < 0)
        return fail_errno(error, "cannot wait for a sandbox");
    polls[1] = (struct pollfd){.fd = fd, .events = POLLIN};
    while (!may_go_on(channel, side, (struct waker){wake_by_eventfd, &fd}, &polls[2])) {
        if (polls[0].revents || clock_now() >= deadline) {
            channel_set_waker(channel, side, (struct waker){0});
            return polls[0].revents ? fail_cancelled(error) : 0;
        }
        poll(polls, COUNT(polls), deadline == INT64_MAX ? TEND_MS : MIN(clock_ms_until(deadline), TEND_MS));
        if (polls[1].revents)
            eventfd_read(fd, &(eventfd_t){0});
    }
    return 1;
}

int channel_await(struct channel *channel, enum channel_side side, sandpool_error **error)
{
    int64_t patience_ms = channel->multiplexer->is_stand_in ? PROVIDER_PATIENCE_MS : SANDBOX_PATIENCE_MS;
    int result = channel_wait(channel, side, clock_after_ms(patience_ms), -1, error);
    /* It may be this process that stood still, as under Ctrl-Z, with the answer waiting. */
    if (result == 0 && (result = channel_wait(channel, side, clock_after_ms(2 * TEND_MS), -1, error)) == 0) {
        multiplexer_break(channel->multiplexer, STREAM_SILENT);
        return multiplexer_fail(channel->multiplexer, error);
    }
    return MIN(result, 0);
}

int channel_receive(struct channel *channel, struct frame *frame, sandpool_error **error)
{
    int taken = 0;
    while ((taken = channel_take(channel, frame, error)) == 0)
        TRY(channel_await(channel, CHANNEL_READER, error));
    return MIN(taken, 0);
}

int channel_fail_protocol(struct channel *channel, sandpool_error **error)
{
    struct multiplexer *multiplexer = channel->multiplexer;
    HOLD(&multiplexer->lock);
    stream_break(multiplexer, STREAM_BREACHED);
    return multiplexer_fail(multiplexer, error);
}

int channel_read_finish(struct channel *channel, struct frame frame, uint64_t *detail, sandpool_error **error)
{
    uint64_t failure = frame_number(&frame);
    uint64_t more = frame_number(&frame);
    if (!frame_says(&frame, CHANNEL_FINISHED) || !frame_complete(&frame) || failure > UINT8_MAX || more > INT32_MAX)
        return channel_fail_protocol(channel, error);
    if (detail)
        *detail = more;
    return (int)failure;
}
