#include "wire/tunnel.h"

#include "base/cleanup.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/param.h>

enum { PIECE = 32 << 10 };

struct tunnel tunnel_new(uint64_t id)
{
    return (struct tunnel){id, .fd = -1, .credit = TUNNEL_WINDOW};
}

void tunnel_attach(struct tunnel *tunnel, int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    tunnel->fd = fd;
}

bool tunnel_read_frame(struct frame frame, struct tunnel_message *message)
{
    message->id = frame_number(&frame);
    message->word = frame_number(&frame);
    message->count = frame_number(&frame);
    message->bytes = frame.bytes;
    message->size = frame.size;
    return !frame.malformed && message->id != 0 && message->word < TUNNEL_WORDS;
}

bool tunnel_hear(struct tunnel *tunnel, const struct tunnel_message *message)
{
    if (message->word == TUNNEL_DATA && !tunnel->hears_no_more && message->size <= TUNNEL_WINDOW - tunnel->owed) {
        buffer_append(&tunnel->pending, message->bytes, message->size);
        tunnel->owed += message->size;
        return !tunnel->pending.failed;
    }
    if (message->word == TUNNEL_PASSED && message->count <= tunnel->unconfirmed) {
        tunnel->unconfirmed -= message->count;
        tunnel->credit += message->count;
        return true;
    }
    tunnel->hears_no_more = true;
    tunnel->reads_no_more |= message->word >= TUNNEL_GONE;
    tunnel->is_broken |= message->word == TUNNEL_BROKEN;
    return message->word >= TUNNEL_END;
}

static void write_message(struct tunnel_message message, struct buffer *out)
{
    size_t start = frame_begin(out, FRAME_TUNNEL);
    frame_add_number(out, message.id);
    frame_add_number(out, message.word);
    frame_add_number(out, message.count);
    buffer_append(out, message.bytes, message.size);
    frame_end(out, start);
}

void tunnel_say(const struct tunnel *tunnel, enum tunnel_word word, struct buffer *out)
{
    write_message((struct tunnel_message){tunnel->id, .word = word}, out);
}

void tunnel_send(struct tunnel *tunnel, const char *bytes, size_t size, struct buffer *out)
{
    tunnel->credit -= size;
    tunnel->unconfirmed += size;
    write_message((struct tunnel_message){tunnel->id, TUNNEL_DATA, 0, bytes, size}, out);
}

static bool may_read(const struct tunnel *tunnel)
{
    return !tunnel->reads_no_more && tunnel->credit > 0;
}

struct pollfd tunnel_poll(const struct tunnel *tunnel)
{
    short events = (short)((may_read(tunnel) ? POLLIN : 0) | (tunnel->pending.size ? POLLOUT : 0));
    return (struct pollfd){.fd = tunnel->id && events ? tunnel->fd : -1, .events = events};
}

static bool write_pending(struct tunnel *tunnel, struct buffer *out)
{
    ssize_t sent =
        tunnel->pending.size ? send(tunnel->fd, tunnel->pending.data, tunnel->pending.size, MSG_NOSIGNAL) : 0;
    if (sent < 0)
        return errno == EAGAIN;
    buffer_drop_front(&tunnel->pending, (size_t)sent);
    tunnel->bytes_written += (size_t)sent;
    if (tunnel->owed > tunnel->pending.size) {
        write_message((struct tunnel_message){tunnel->id, TUNNEL_PASSED, .count = tunnel->owed - tunnel->pending.size},
                      out);
        tunnel->owed = tunnel->pending.size;
    }
    if (tunnel->hears_no_more && tunnel->pending.size == 0 && !tunnel->has_shut) {
        if (tunnel->is_broken)
            setsockopt(tunnel->fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
        else
            shutdown(tunnel->fd, SHUT_WR);
        tunnel->has_shut = true;
    }
    return true;
}

static bool read_piece(struct tunnel *tunnel, struct buffer *out)
{
    char piece[PIECE];
    ssize_t got = recv(tunnel->fd, piece, MIN(sizeof piece, tunnel->credit), 0);
    if (got < 0)
        return !(tunnel->is_broken = errno != EAGAIN);
    tunnel->bytes_read += (size_t)got;
    tunnel->reads_no_more = got == 0;
    if (got == 0)
        tunnel_say(tunnel, TUNNEL_END, out);
    else
        (tunnel->filter ? tunnel->filter : tunnel_send)(tunnel, piece, (size_t)got, out);
    return true;
}

bool tunnel_pump(struct tunnel *tunnel, struct buffer *out)
{
    if ((!may_read(tunnel) || read_piece(tunnel, out)) && write_pending(tunnel, out))
        return !(tunnel->reads_no_more && tunnel->has_shut);
    tunnel_say(tunnel, tunnel->is_broken ? TUNNEL_BROKEN : TUNNEL_GONE, out);
    return false;
}

void tunnel_close(struct tunnel *tunnel)
{
    if (tunnel->id)
        close_p(&tunnel->fd);
    buffer_free(&tunnel->pending);
    *tunnel = (struct tunnel){0};
}
