#include "warden/proxy.h"

#include "base/cleanup.h"
#include "warden/channel.h"

#include <netinet/in.h>

enum { BACKLOG = 256 };

static int listener = -1;
static struct tunnel tunnels[TUNNELS];
static uint64_t last_id;

int proxy_open(void)
{
    const struct sockaddr_in address = {AF_INET, htons(WIRE_PROXY_PORT), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener < 0 || bind(listener, (const struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener, BACKLOG) < 0)
        return -errno;
    return 0;
}

static struct tunnel *find(uint64_t id)
{
    for (size_t i = 0; i < TUNNELS; i++)
        if (tunnels[i].id == id)
            return &tunnels[i];
    return NULL;
}

/* A free place, else the oldest whose client has closed: some servers never close their own side. */
static struct tunnel *find_room(void)
{
    struct tunnel *room = find(0);
    for (size_t i = 0; i < TUNNELS; i++)
        if (tunnels[i].reads_no_more && tunnels[i].unconfirmed == 0 && (!room || tunnels[i].id < room->id))
            room = &tunnels[i];
    return room;
}

size_t proxy_prepare(struct pollfd polls[PROXY_POLLS])
{
    if (listener < 0)
        return 0;
    for (size_t i = 0; i < TUNNELS; i++)
        polls[i] = tunnel_poll(&tunnels[i]);
    polls[TUNNELS] = (struct pollfd){.fd = find_room() ? listener : -1, .events = POLLIN};
    return PROXY_POLLS;
}

void proxy_tend(const struct pollfd polls[PROXY_POLLS])
{
    if (listener < 0)
        return;
    for (size_t i = 0; i < TUNNELS; i++)
        if (polls[i].revents && !tunnel_pump(&tunnels[i], channel_outbox()))
            tunnel_close(&tunnels[i]);
    struct tunnel *tunnel = polls[TUNNELS].revents ? find_room() : NULL;
    int fd = tunnel ? accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC) : -1;
    if (fd < 0)
        return;
    if (tunnel->id)
        tunnel_say(tunnel, TUNNEL_GONE, channel_outbox());
    tunnel_close(tunnel);
    *tunnel = tunnel_new(++last_id);
    tunnel_attach(tunnel, fd);
    tunnel_say(tunnel, TUNNEL_OPEN, channel_outbox());
}

void proxy_receive(struct frame frame)
{
    struct tunnel_message message;
    struct tunnel *tunnel = tunnel_read_frame(frame, &message) ? find(message.id) : NULL;
    if (tunnel && (!tunnel_hear(tunnel, &message) || !tunnel_pump(tunnel, channel_outbox())))
        tunnel_close(tunnel);
}

bool proxy_is_sending(void)
{
    if (listener < 0)
        return false;
    struct pollfd polls[PROXY_POLLS];
    for (size_t i = 0; i < TUNNELS; i++)
        if (tunnels[i].unconfirmed > 0)
            return true;
    size_t count = proxy_prepare(polls);
    for (size_t i = 0; i < count; i++)
        polls[i].events &= POLLIN;
    return poll(polls, count, 0) > 0;
}

void proxy_hang_up(void)
{
    if (listener < 0)
        return;
    for (size_t i = 0; i < TUNNELS; i++)
        tunnel_close(&tunnels[i]);
    /* Bounded, since a process in the background may go on connecting. */
    for (int i = 0, fd = -1; i <= BACKLOG && (fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0; i++)
        close(fd);
}
