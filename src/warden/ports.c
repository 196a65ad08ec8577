#include "warden/ports.h"

#include "base/cleanup.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

struct connection {
    struct channel channel;
    int fd;
    uint16_t port;
    bool is_ipv6, is_connected, has_read_all, has_heard_all, has_shut;
    struct buffer input;
};

static int dial(struct connection *connection)
{
    const struct sockaddr_in four = {AF_INET, htons(connection->port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const struct sockaddr_in6 six = {AF_INET6, htons(connection->port), .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    close_p(&connection->fd);
    connection->fd = socket(connection->is_ipv6 ? AF_INET6 : AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (connection->fd < 0)
        return -errno;
    setsockopt(connection->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    int result = connection->is_ipv6 ? connect(connection->fd, (const struct sockaddr *)&six, sizeof six)
                                     : connect(connection->fd, (const struct sockaddr *)&four, sizeof four);
    return result < 0 && errno != EINPROGRESS ? -errno : 0;
}

/* A server that listens on "localhost" may have taken either address. */
static void dial_again(struct connection *connection, int failure)
{
    bool may_try_ipv6 = !connection->is_ipv6 && failure == -ECONNREFUSED;
    connection->is_ipv6 = true;
    if (!may_try_ipv6 || dial(connection) < 0)
        channel_finish(&connection->channel, failure, 0);
}

static void open_connection(struct channel *channel, const struct settings *settings, struct frame *request)
{
    struct connection *connection = (struct connection *)channel;
    connection->fd = -1;
    connection->port = (uint16_t)frame_number(request);
    channel->is_ready = false;
    int result = settings->has_proxy && connection->port == WIRE_PROXY_PORT ? -EACCES : dial(connection);
    if (result < 0)
        dial_again(connection, result);
}

static void hear_connection(struct channel *channel, struct frame *frame)
{
    struct connection *connection = (struct connection *)channel;
    connection->has_heard_all |= frame_says(frame, CHANNEL_END);
    if (frame_says(frame, CHANNEL_DATA))
        buffer_append(&connection->input, frame->bytes, frame->size);
}

static void finish_dialling(struct connection *connection)
{
    int failure = 0;
    getsockopt(connection->fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    connection->is_connected = failure == 0;
    if (failure)
        dial_again(connection, -failure);
    else
        channel_say_ready(&connection->channel, 0);
}

static void pass_output(struct connection *connection)
{
    struct channel *channel = &connection->channel;
    struct buffer *room = connection->has_read_all ? NULL : channel_room(channel);
    ssize_t got = FRAME_CHUNK;
    for (; room && got == FRAME_CHUNK; room = channel_room(channel))
        got = channel_send_from(channel, room, connection->fd, FRAME_CHUNK);
    if (got < 0 && errno != EAGAIN)
        channel_finish(channel, -errno, 0);
    if (got == 0)
        frame_end(&channel->backlog.bytes, word_begin(&channel->backlog.bytes, CHANNEL_END));
    connection->has_read_all |= got == 0;
}

static void step_connection(struct channel *channel)
{
    struct connection *connection = (struct connection *)channel;
    if (!connection->is_connected) {
        if (channel->is_ready)
            finish_dialling(connection);
        channel_wait_for(channel, connection->fd, POLLOUT);
        return;
    }
    /* What the server said before it stopped reading is still worth having, so a failed write ends nothing. */
    channel_pass_input(channel, &connection->input, connection->fd);
    if (connection->has_heard_all && connection->input.size == 0 && !connection->has_shut) {
        shutdown(connection->fd, SHUT_WR);
        connection->has_shut = true;
    }
    if (channel->is_ready)
        pass_output(connection);
    if (connection->has_read_all && connection->has_shut)
        channel_finish(channel, 0, 0);
    else if (!connection->has_read_all && channel->credit > 0)
        channel_wait_for(channel, connection->fd, POLLIN);
}

static void close_connection(struct channel *channel)
{
    struct connection *connection = (struct connection *)channel;
    close_p(&connection->fd);
    buffer_free(&connection->input);
}

const struct channel_kind connect_channel = {CHANNEL_CONNECT, sizeof(struct connection), open_connection,
                                             hear_connection, step_connection,           close_connection};
