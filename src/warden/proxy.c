#include "warden/proxy.h"

#include "base/cleanup.h"
#include "warden/children.h"
#include "warden/host.h"

#include <netinet/in.h>
#include <string.h>

enum { BACKLOG = 256, MOST_TABLE_BYTES = 16 << 20 };

/* The connections of blocks, or those of processes. */
struct gateway {
    struct buffer *out; /* NULL while it is closed */
    struct tunnel tunnels[TUNNELS];
    int waiting; /* one that has been accepted and finds no room yet, or -1; no other is accepted meanwhile */
};

struct egress {
    struct channel channel;
    struct gateway gateway;
};

static int listener = -1;
static uint64_t last_id;
static struct gateway of_runs = {.waiting = -1};
static struct gateway *of_processes;

int proxy_open(void)
{
    const struct sockaddr_in address = {AF_INET, htons(WIRE_PROXY_PORT), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener < 0 || bind(listener, (const struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener, BACKLOG) < 0)
        return -errno;
    return 0;
}

static struct tunnel *find(struct gateway *gateway, uint64_t id)
{
    for (size_t i = 0; i < TUNNELS; i++)
        if (gateway->tunnels[i].id == id)
            return &gateway->tunnels[i];
    return NULL;
}

/* A free place, else the oldest whose client has closed: some servers never close their own side. */
static struct tunnel *find_room(struct gateway *gateway)
{
    struct tunnel *room = find(gateway, 0);
    for (struct tunnel *each = gateway->tunnels; each < gateway->tunnels + TUNNELS; each++)
        if (each->reads_no_more && each->unconfirmed == 0 && (!room || each->id < room->id))
            room = each;
    return room;
}

static void admit_waiting(struct gateway *gateway)
{
    struct tunnel *tunnel = gateway->waiting < 0 ? NULL : find_room(gateway);
    if (!tunnel)
        return;
    if (tunnel->id)
        tunnel_say(tunnel, TUNNEL_GONE, gateway->out);
    tunnel_close(tunnel);
    *tunnel = tunnel_new(++last_id);
    tunnel_attach(tunnel, TAKE_FD(gateway->waiting));
    tunnel_say(tunnel, TUNNEL_OPEN, gateway->out);
}

/* A line of the table has its two ends, then six fields, and then the socket's inode. `mapping` is what stands before
 * an IPv4 address there. */
static bool table_names_a_process(const char *table, const char *mapping, const struct sockaddr_in *client)
{
    AUTO(buffer_free) struct buffer text = {0};
    char wanted[96];
    snprintf(wanted, sizeof wanted, "%s%08X:%04X %s%08X:%04X ", mapping, client->sin_addr.s_addr,
             ntohs(client->sin_port), mapping, htonl(INADDR_LOOPBACK), WIRE_PROXY_PORT);
    buffer_read_file(&text, table, MOST_TABLE_BYTES);
    const char *field = strstr(buffer_text(&text), wanted);
    if (!field)
        return false;
    for (int i = 0; i < 8; i++) {
        field += strcspn(field, " ");
        field += strspn(field, " ");
    }
    snprintf(wanted, sizeof wanted, "socket:[%lu]", strtoul(field, NULL, 10));
    return children_supervised_hold(wanted);
}

static bool may_accept(void)
{
    return of_runs.waiting < 0 && !(of_processes && of_processes->waiting >= 0);
}

/* Gives false if none was there. */
static bool accept_one(void)
{
    struct sockaddr_in client = {0};
    AUTO(close_p)
    int fd = may_accept() ? accept4(listener, (struct sockaddr *)&client, &(socklen_t){sizeof client},
                                    SOCK_NONBLOCK | SOCK_CLOEXEC)
                          : -1;
    if (fd < 0)
        return false;
    bool is_of_process = of_processes && (table_names_a_process("/proc/net/tcp", "", &client) ||
                                          table_names_a_process("/proc/net/tcp6", "0000000000000000FFFF0000", &client));
    struct gateway *gateway = is_of_process ? of_processes : &of_runs;
    if (gateway->out) {
        gateway->waiting = TAKE_FD(fd);
        admit_waiting(gateway);
    }
    return true;
}

static void receive(struct gateway *gateway, struct frame frame)
{
    struct tunnel_message message;
    struct tunnel *tunnel = tunnel_read_frame(frame, &message) ? find(gateway, message.id) : NULL;
    if (tunnel && (!tunnel_hear(tunnel, &message) || !tunnel_pump(tunnel, gateway->out)))
        tunnel_close(tunnel);
    admit_waiting(gateway);
}

static void close_gateway(struct gateway *gateway)
{
    for (size_t i = 0; i < TUNNELS; i++)
        tunnel_close(&gateway->tunnels[i]);
    close_p(&gateway->waiting);
    gateway->out = NULL;
}

static void tend(struct gateway *gateway, const struct pollfd polls[PROXY_POLLS])
{
    for (size_t i = 0; i < TUNNELS; i++)
        if (polls[i].revents && gateway->tunnels[i].id && !tunnel_pump(&gateway->tunnels[i], gateway->out))
            tunnel_close(&gateway->tunnels[i]);
    admit_waiting(gateway);
    if (polls[TUNNELS].revents)
        accept_one();
}

static void prepare(const struct gateway *gateway, struct pollfd polls[PROXY_POLLS])
{
    for (size_t i = 0; i < TUNNELS; i++)
        polls[i] = tunnel_poll(&gateway->tunnels[i]);
    polls[TUNNELS] = (struct pollfd){.fd = may_accept() ? listener : -1, .events = POLLIN};
}

static void open_egress(struct channel *channel, const struct settings *settings, struct frame *request)
{
    (void)settings, (void)request;
    of_processes = &((struct egress *)channel)->gateway;
    of_processes->out = &channel->backlog.bytes;
    of_processes->waiting = -1;
}

static void hear_egress(struct channel *channel, struct frame *frame)
{
    receive(&((struct egress *)channel)->gateway, *frame);
}

static void step_egress(struct channel *channel)
{
    struct gateway *gateway = &((struct egress *)channel)->gateway;
    struct pollfd polls[PROXY_POLLS];
    prepare(gateway, polls);
    /* A block's own wait accepts for both, and then knows of its new connections. */
    polls[TUNNELS].fd = of_runs.out ? -1 : polls[TUNNELS].fd;
    if (channel->is_ready && poll(polls, PROXY_POLLS, 0) > 0) {
        tend(gateway, polls);
        channel_wait_until(0);
    }
    for (size_t i = 0; i < PROXY_POLLS; i++)
        channel_wait_for(channel, polls[i].fd, polls[i].events);
}

static void close_egress(struct channel *channel)
{
    close_gateway(&((struct egress *)channel)->gateway);
    of_processes = NULL;
}

const struct channel_kind egress_channel = {CHANNEL_EGRESS, sizeof(struct egress), open_egress,
                                            hear_egress,    step_egress,           close_egress};

void proxy_begin_run(void)
{
    of_runs.out = host_outbox();
}

size_t proxy_prepare(struct pollfd polls[PROXY_POLLS])
{
    if (listener < 0)
        return 0;
    prepare(&of_runs, polls);
    return PROXY_POLLS;
}

void proxy_tend(const struct pollfd polls[PROXY_POLLS])
{
    if (listener >= 0)
        tend(&of_runs, polls);
}

void proxy_receive(struct frame frame)
{
    receive(&of_runs, frame);
}

bool proxy_is_sending(void)
{
    if (listener < 0)
        return false;
    struct pollfd polls[PROXY_POLLS];
    for (size_t i = 0; i < TUNNELS; i++)
        if (of_runs.tunnels[i].unconfirmed > 0)
            return true;
    prepare(&of_runs, polls);
    for (size_t i = 0; i < PROXY_POLLS; i++)
        polls[i].events &= POLLIN;
    return of_runs.waiting >= 0 || poll(polls, PROXY_POLLS, 0) > 0;
}

void proxy_hang_up(void)
{
    close_gateway(&of_runs);
    /* Bounded, since a process in the background may go on connecting. */
    for (int i = 0; listener >= 0 && i <= BACKLOG && accept_one(); i++)
        continue;
}
