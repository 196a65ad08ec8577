#include "warden/channel.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "warden/children.h"
#include "wire/seal.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

static struct inbox inbox;
static struct buffer outbox;
static struct frame deferred;
static struct seal *seal; /* NULL for none */
static size_t sealed;     /* bytes at the front of the outbox */

void channel_abort(const char *reason)
{
    dprintf(STDERR_FILENO, "warden: %s\n", reason);
    _exit(1);
}

static void receive_key(void)
{
    /* A host that died before it attached has no stream to close. */
    enum { PATIENCE_MS = 60000 };
    /* Shared, since the child that reports the facts moves the stream on. */
    seal = mmap(NULL, sizeof *seal, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (seal == MAP_FAILED)
        channel_abort("out of memory");
    for (size_t got = 0; got < sizeof seal->key; got++)
        if (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, PATIENCE_MS) <= 0 ||
            read(STDIN_FILENO, seal->key + got, 1) != 1)
            channel_abort("no host came");
}

void channel_open(bool is_sealed)
{
    if (is_sealed)
        receive_key();
    /* A host that reads slowly must not keep the warden from ending a block on time. */
    if (fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK) < 0 || fcntl(STDOUT_FILENO, F_SETFL, O_NONBLOCK) < 0)
        channel_abort("it has no stream to the host");
    frame_write(&outbox, FRAME_HELLO, WIRE_MAGIC, sizeof WIRE_MAGIC);
}

struct buffer *channel_outbox(void)
{
    return &outbox;
}

static void send_some(void)
{
    if (outbox.failed)
        channel_abort("out of memory");
    if (seal)
        seal_apply(seal, outbox.data + sealed, outbox.size - sealed);
    ssize_t sent = outbox.size ? write(STDOUT_FILENO, outbox.data, outbox.size) : 0;
    if (sent < 0 && errno != EAGAIN)
        _exit(0);
    if (sent > 0)
        buffer_drop_front(&outbox, (size_t)sent);
    sealed = outbox.size;
}

static void receive_some(void)
{
    char *room = inbox_reserve(&inbox, FRAME_CHUNK);
    if (!room)
        channel_abort("out of memory");
    ssize_t got = read(STDIN_FILENO, room, FRAME_CHUNK);
    if (got == 0 || (got < 0 && errno != EAGAIN))
        _exit(0);
    if (got > 0)
        buffer_commit(&inbox.bytes, (size_t)got);
}

void channel_wait(struct pollfd *polls, size_t count, int timeout_ms)
{
    polls[0] = (struct pollfd){.fd = STDIN_FILENO, .events = POLLIN};
    polls[1] = (struct pollfd){.fd = outbox.size ? STDOUT_FILENO : -1, .events = POLLOUT};
    polls[2] = (struct pollfd){.fd = children_fd(), .events = POLLIN};
    if (poll(polls, count, timeout_ms) < 0 && errno != EINTR)
        channel_abort("poll failed");
    if (polls[0].revents)
        receive_some();
    if (polls[1].revents)
        send_some();
    if (polls[2].revents)
        children_tend();
}

bool channel_await(int socket, void *bytes, size_t size, int64_t deadline)
{
    struct pollfd polls[CHANNEL_POLLS + 1] = {[CHANNEL_POLLS] = {.fd = socket, .events = POLLIN}};
    ssize_t got = 0;
    while ((got = recv(socket, bytes, size, MSG_DONTWAIT)) < 0 && errno == EAGAIN && clock_now() < deadline)
        channel_wait(polls, COUNT(polls), clock_ms_until(deadline));
    return got == (ssize_t)size;
}

void channel_flush(void)
{
    struct pollfd polls[CHANNEL_POLLS];
    for (send_some(); outbox.size > 0;)
        channel_wait(polls, COUNT(polls), -1);
}

bool channel_take(struct frame *frame)
{
    int taken = inbox_take(&inbox, frame);
    if (taken < 0)
        channel_abort("the host sent an oversized frame");
    return taken > 0;
}

void channel_defer(struct frame frame)
{
    static char bytes[64];
    if (deferred.type || frame.size > sizeof bytes)
        channel_abort("the host spoke during a block");
    deferred = frame;
    deferred.bytes = memcpy(bytes, frame.bytes, frame.size);
}

struct frame channel_receive(void)
{
    struct pollfd polls[CHANNEL_POLLS];
    struct frame frame = deferred;
    deferred.type = 0;
    if (frame.type)
        return frame;
    for (channel_flush(); !channel_take(&frame);)
        channel_wait(polls, COUNT(polls), -1);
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

int channel_receive_body(int fd, bool (*make_room)(void))
{
    int result = fd < 0 ? fd : 0;
    for (struct frame frame; (frame = channel_receive()).type != FRAME_END;) {
        if (frame.type == FRAME_CANCEL)
            return -ECANCELED;
        if (frame.type != FRAME_DATA)
            channel_abort("the host broke off a body");
        if (result == 0)
            result = store(fd, frame, make_room);
    }
    return result;
}

void channel_done(int result, const char *step)
{
    size_t start = frame_begin(&outbox, FRAME_DONE);
    frame_add_number(&outbox, result < 0 ? (uint64_t)-result : 0);
    frame_add_text(&outbox, step);
    frame_end(&outbox, start);
}

void channel_announce_file(const char *path, uint64_t size)
{
    size_t start = frame_begin(&outbox, FRAME_FILE);
    frame_add_text(&outbox, path);
    frame_add_number(&outbox, size);
    frame_end(&outbox, start);
    if (outbox.size >= FRAME_CHUNK)
        channel_flush();
}

void channel_end_files(uint64_t left_out)
{
    size_t start = frame_begin(&outbox, FRAME_COLLECTED);
    frame_add_number(&outbox, left_out);
    frame_end(&outbox, start);
}
