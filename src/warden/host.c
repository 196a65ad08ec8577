#include "warden/host.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "warden/channels.h"
#include "warden/children.h"
#include "warden/discard.h"
#include "wire/seal.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>

static struct inbox arriving; /* the stream as it is, each way */
static struct buffer leaving;
static struct inbox inbox; /* the frames of no channel */
static struct inbox outbox;
static int64_t credit = TURN_WINDOW;
static struct frame deferred;
static struct seal *seal; /* NULL for none */
static size_t sealed;     /* bytes at the front of `leaving` */

static int64_t linger_until;

static void receive_key(void)
{
    /* A host that died before it attached has no stream to close. */
    enum { PATIENCE_MS = 60000 };
    /* Shared, since the child that reports the facts moves the stream on. */
    seal = mmap(NULL, sizeof *seal, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (seal == MAP_FAILED)
        warden_abort("out of memory");
    for (size_t got = 0; got < sizeof seal->key; got++)
        if (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, PATIENCE_MS) <= 0 ||
            read(STDIN_FILENO, seal->key + got, 1) != 1)
            warden_abort("no host came");
}

void host_open(bool is_sealed)
{
    if (is_sealed)
        receive_key();
    /* A host that reads slowly must not keep the warden from ending a block on time. */
    if (fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK) < 0 || fcntl(STDOUT_FILENO, F_SETFL, O_NONBLOCK) < 0)
        warden_abort("it has no stream to the host");
    /* Where these are pipes, the engine's helper and the warden then take turns less often. */
    fcntl(STDIN_FILENO, F_SETPIPE_SZ, CHANNEL_INPUT_WINDOW);
    fcntl(STDOUT_FILENO, F_SETPIPE_SZ, CHANNEL_INPUT_WINDOW);
    frame_write(&outbox.bytes, FRAME_HELLO, WIRE_MAGIC, sizeof WIRE_MAGIC);
}

struct buffer *host_outbox(void)
{
    return &outbox.bytes;
}

void host_linger(int milliseconds)
{
    linger_until = milliseconds ? clock_after_ms(milliseconds) : 0;
}

/* Gives whether any frame has left the outbox. */
static bool pass_outbox(void)
{
    if (outbox.bytes.failed)
        warden_abort("out of memory");
    struct frame frame;
    while (credit > 0 && leaving.size + outbox.taken < 3 * FRAME_CHUNK && inbox_take(&outbox, &frame) > 0)
        credit -= frame_cost(&frame);
    if (outbox.taken == 0)
        return false;
    buffer_append(&leaving, outbox.bytes.data, outbox.taken);
    inbox_reserve(&outbox, 0);
    return true;
}

static void send_some(void)
{
    if (leaving.failed)
        warden_abort("out of memory");
    if (leaving.size == 0)
        return;
    if (seal)
        seal_apply(seal, leaving.data + sealed, leaving.size - sealed);
    ssize_t sent = write(STDOUT_FILENO, leaving.data, leaving.size);
    if (sent < 0 && errno != EAGAIN)
        _exit(0);
    if (sent > 0)
        buffer_drop_front(&leaving, (size_t)sent);
    sealed = leaving.size;
}

static void sort_frame(struct frame frame)
{
    if (frame.type != FRAME_CHANNEL) {
        if (!inbox_reserve(&inbox, FRAME_HEADER + frame.size))
            warden_abort("out of memory");
        frame_write(&inbox.bytes, frame.type, frame.bytes, frame.size);
        return;
    }
    uint64_t channel = channel_frame_open(&frame);
    /* The host waits for what it asks beside a run. */
    if (channel && !frame_says(&frame, CHANNEL_CREDIT) && !frame_says(&frame, CHANNEL_ATTACH))
        host_linger(0);
    if (channel)
        channels_receive(channel, frame);
    else
        credit += (int64_t)frame_number(&frame);
}

static void receive_some(void)
{
    char *room = inbox_reserve(&arriving, FRAME_CHUNK);
    if (!room)
        warden_abort("out of memory");
    ssize_t got = read(STDIN_FILENO, room, FRAME_CHUNK);
    if (got == 0 || (got < 0 && errno != EAGAIN))
        _exit(0);
    if (got > 0)
        buffer_commit(&arriving.bytes, (size_t)got);
    struct frame frame;
    for (int taken = 0; (taken = inbox_take(&arriving, &frame)) != 0; sort_frame(frame))
        if (taken < 0)
            warden_abort("the host sent an oversized frame");
}

void host_wait(struct pollfd *polls, size_t count, int timeout_ms)
{
    static struct buffer all;
    buffer_truncate(&all, 0);
    buffer_append(&all, polls, count * sizeof *polls);
    /* The caller may be waiting for room in the outbox. */
    bool has_passed = pass_outbox();
    int64_t deadline = channels_step(&leaving, &all);
    bool wants_room = channels_gave_way() || (outbox.bytes.size > 0 && credit > 0);
    bool lingers = leaving.size > 0 && leaving.size < PIPE_BUF && clock_now() < linger_until;
    if (lingers)
        deadline = MIN(deadline, linger_until);
    else
        send_some();
    if (all.failed)
        warden_abort("out of memory");
    struct pollfd *own = BUFFER_ITEMS(&all, struct pollfd);
    own[0] = (struct pollfd){.fd = STDIN_FILENO, .events = POLLIN};
    own[1] = (struct pollfd){.fd = leaving.size && !lingers ? STDOUT_FILENO : -1, .events = POLLOUT};
    own[2] = (struct pollfd){.fd = children_fd(), .events = POLLIN};
    own[3] = (struct pollfd){.fd = discard_fd(), .events = POLLIN};
    if (has_passed || (wants_room && leaving.size == 0))
        timeout_ms = 0;
    else if (deadline != INT64_MAX)
        timeout_ms = timeout_ms < 0 ? clock_ms_until(deadline) : MIN(timeout_ms, clock_ms_until(deadline));
    if (poll(own, BUFFER_COUNT(&all, struct pollfd), timeout_ms) < 0 && errno != EINTR)
        warden_abort("poll failed");
    memcpy(polls, own, count * sizeof *polls);
    channels_note(own + count);
    if (polls[1].revents)
        send_some();
    if (polls[0].revents)
        receive_some();
    if (polls[2].revents)
        children_tend();
    if (polls[3].revents)
        discard_tend();
}

bool host_await(int socket, void *bytes, size_t size, int64_t deadline)
{
    struct pollfd polls[HOST_POLLS + 1] = {[HOST_POLLS] = {.fd = socket, .events = POLLIN}};
    ssize_t got = 0;
    while ((got = recv(socket, bytes, size, MSG_DONTWAIT)) < 0 && errno == EAGAIN && clock_now() < deadline)
        host_wait(polls, COUNT(polls), clock_ms_until(deadline));
    return got == (ssize_t)size;
}

void host_flush(void)
{
    struct pollfd polls[HOST_POLLS];
    host_linger(0);
    pass_outbox();
    for (send_some(); outbox.bytes.size > 0;)
        host_wait(polls, COUNT(polls), -1);
}

void host_drain(void)
{
    for (host_flush(); leaving.size > 0; send_some())
        poll(&(struct pollfd){.fd = STDOUT_FILENO, .events = POLLOUT}, 1, -1);
}

bool host_take(struct frame *frame)
{
    return inbox_take(&inbox, frame) > 0;
}

void host_defer(struct frame frame)
{
    static char bytes[64];
    if (deferred.type || frame.size > sizeof bytes)
        warden_abort("the host spoke during a block");
    deferred = frame;
    deferred.bytes = memcpy(bytes, frame.bytes, frame.size);
}

struct frame host_receive(void)
{
    struct pollfd polls[HOST_POLLS];
    struct frame frame = deferred;
    deferred.type = 0;
    if (frame.type || (clock_now() < linger_until && host_take(&frame)))
        return frame;
    for (host_flush(); !host_take(&frame);)
        host_wait(polls, COUNT(polls), -1);
    return frame;
}

static int store(int fd, struct frame data, bool (*make_room)(void))
{
    while (data.size > 0) {
        ssize_t written = write(fd, data.bytes, data.size);
        if (written >= 0) {
            data.bytes += written;
            data.size -= (size_t)written;
        } else if (errno != ENOSPC || !make_room || !make_room()) {
            return -errno;
        }
    }
    return 0;
}

int host_receive_body(int fd, bool (*make_room)(void))
{
    int result = fd < 0 ? fd : 0;
    for (struct frame frame; (frame = host_receive()).type != FRAME_END;) {
        if (frame.type != FRAME_DATA)
            warden_abort("the host broke off a body");
        if (result == 0)
            result = store(fd, frame, make_room);
    }
    return result;
}

void host_done(int result, const char *step)
{
    size_t start = frame_begin(&outbox.bytes, FRAME_DONE);
    frame_add_number(&outbox.bytes, result < 0 ? (uint64_t)-result : 0);
    frame_add_text(&outbox.bytes, step);
    frame_end(&outbox.bytes, start);
}

void host_announce_file(const char *path, uint64_t size)
{
    size_t start = frame_begin(&outbox.bytes, FRAME_FILE);
    frame_add_text(&outbox.bytes, path);
    frame_add_number(&outbox.bytes, size);
    frame_end(&outbox.bytes, start);
    if (outbox.bytes.size >= FRAME_CHUNK)
        host_flush();
}

void host_end_files(uint64_t left_out)
{
    size_t start = frame_begin(&outbox.bytes, FRAME_COLLECTED);
    frame_add_number(&outbox.bytes, left_out);
    frame_end(&outbox.bytes, start);
}
