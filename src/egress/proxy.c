#include "egress/proxy.h"

#include "base/clock.h"
#include "egress/dial.h"
#include "egress/head.h"
#include "egress/passage.h"
#include "egress/resolve.h"
#include "egress/rules.h"

#include <arpa/inet.h>
#include <string.h>

enum {
    MOST_CONNECTIONS = 5000, /* in one block, or of one session's processes, since each costs audit records */
    MOST_UNSENT = 1 << 20,   /* the warden's word on its window is not trusted */
};

enum stage { READING_HEAD, RESOLVING, DIALLING, ASKING_UPSTREAM, RELAYING };

struct connection {
    struct tunnel tunnel;
    enum stage stage;
    int awaited; /* the look-up or the socket, while RESOLVING or DIALLING */
    int64_t deadline;
    bool is_connect, is_recorded;
    struct endpoint wanted;
    struct resolution found;
    size_t next_address;
    struct address_text address;
    struct reply_start reply;
    const struct upstream_proxy *upstream; /* of the last attempt; NULL for a direct one */
    struct passage passage;
};

struct egress_proxy {
    const struct egress_list *list;
    struct egress_log log;
    struct buffer *outbox;
    uint64_t opened;
    struct buffer trouble;
    struct connection connections[TUNNELS];
};

static int record(struct egress_proxy *proxy, const struct connection *connection, bool is_end, const char *error)
{
    const struct tunnel *tunnel = &connection->tunnel;
    const char *address = *connection->address.text ? connection->address.text : NULL;
    const struct egress_event event = {
        tunnel->id,         &connection->wanted, address, is_end, error, tunnel->bytes_written,
        tunnel->bytes_read, connection->upstream};
    return proxy->log.record(proxy->log.context, &event);
}

static void end(struct egress_proxy *proxy, struct connection *connection, const char *error)
{
    if (connection->is_recorded || error)
        record(proxy, connection, connection->is_recorded, error);
    close_p(&connection->awaited);
    passage_close(&connection->passage);
    tunnel_close(&connection->tunnel);
}

/* `reason` completes "HOST:PORT ...". */
static void refuse(struct egress_proxy *proxy, struct connection *connection, const char *status, const char *reason)
{
    AUTO(buffer_free) struct buffer sentence = {0};
    AUTO(buffer_free) struct buffer reply = {0};
    if (connection->wanted.port)
        buffer_printf(&sentence, "%s:%u %s", connection->wanted.host, connection->wanted.port, reason);
    else
        buffer_printf(&sentence, "A connection %s", reason);
    buffer_append_text(&sentence, "; the sandbox may reach only ");
    egress_describe(proxy->list, &sentence);
    if (proxy->trouble.size == 0)
        buffer_printf(&proxy->trouble, "%s.", buffer_text(&sentence));
    buffer_printf(&reply,
                  "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nConnection: close\r\nContent-Length: %zu\r\n\r\n%s\n",
                  status, sentence.size + 1, buffer_text(&sentence));
    tunnel_send(&connection->tunnel, reply.data, reply.size, proxy->outbox);
    tunnel_say(&connection->tunnel, TUNNEL_GONE, proxy->outbox);
    end(proxy, connection, reason);
}

static void forbid(struct egress_proxy *proxy, struct connection *connection, const char *reason)
{
    refuse(proxy, connection, "403 Refused by sandpool", reason);
}

static void give_up(struct egress_proxy *proxy, struct connection *connection, const char *reason)
{
    refuse(proxy, connection, "502 Bad Gateway", reason);
}

/* Gives false, having ended the connection, if the attempt cannot be recorded. */
static bool record_attempt(struct egress_proxy *proxy, struct connection *connection)
{
    if (record(proxy, connection, false, NULL) < 0) {
        give_up(proxy, connection, "was not dialled, since the audit log cannot be written");
        return false;
    }
    return connection->is_recorded = true;
}

/* Has the upstream proxy dial `host`, which is the wanted name or an address of it. */
static void ask_upstream(struct egress_proxy *proxy, struct connection *connection, const char *host)
{
    connection->stage = ASKING_UPSTREAM;
    if (record_attempt(proxy, connection) &&
        passage_begin(&connection->passage, connection->upstream, host, connection->wanted.port) == PASSAGE_FAILED)
        give_up(proxy, connection, connection->passage.trouble);
}

/* The address that is checked is the one that is dialled, so a name that changes its answer gains nothing. */
static void dial_next(struct egress_proxy *proxy, struct connection *connection)
{
    close_p(&connection->awaited);
    connection->stage = DIALLING;
    connection->deadline = clock_after_ms(DIAL_MS);
    while (connection->next_address < connection->found.count) {
        const struct in6_addr *address = &connection->found.addresses[connection->next_address++];
        if (!egress_allows_address(proxy->list, address, connection->wanted.port))
            continue;
        connection->address = address_show(address);
        if ((connection->upstream = egress_upstream_for(proxy->list, &connection->wanted, address))) {
            ask_upstream(proxy, connection, connection->address.text);
            return;
        }
        if (!record_attempt(proxy, connection) ||
            (connection->awaited = dial_begin(address, connection->wanted.port)) >= 0)
            return;
    }
    if (connection->is_recorded) {
        give_up(proxy, connection, connection->upstream ? connection->passage.trouble : "did not answer");
    } else if (connection->found.count == 0) {
        give_up(proxy, connection,
                egress_upstream_for(proxy->list, &connection->wanted, NULL)
                    ? "was not found here, and upstream_proxy.resolve does not leave names to the proxy"
                    : "was not found");
    } else {
        connection->address = address_show(connection->found.addresses);
        forbid(proxy, connection, "has a private address, which is not listed");
    }
}

/* Such as 0x7f000001 passes for a name, and is an address to whoever looks it up. */
static bool leaves_name_to_upstream(const struct egress_proxy *proxy, const struct endpoint *wanted)
{
    const struct upstream_proxy *upstream = egress_upstream_for(proxy->list, wanted, NULL);
    return upstream && upstream->resolve == RESOLVE_AT_PROXY && !inet_aton(wanted->host, &(struct in_addr){0});
}

static void read_head(struct egress_proxy *proxy, struct connection *connection)
{
    enum head_kind kind = head_read(&connection->tunnel.pending, &connection->wanted);
    connection->is_connect = kind == HEAD_CONNECT;
    if (kind == HEAD_INCOMPLETE && connection->tunnel.hears_no_more) {
        tunnel_say(&connection->tunnel, TUNNEL_GONE, proxy->outbox);
        end(proxy, connection, NULL);
    } else if (kind == HEAD_INCOMPLETE) {
        return;
    } else if (kind == HEAD_MALFORMED) {
        connection->wanted = (struct endpoint){0};
        refuse(proxy, connection, "400 Bad Request",
               "to the proxy was neither CONNECT nor a request for an http:// URL");
    } else if (!egress_allows_host(proxy->list, &connection->wanted)) {
        forbid(proxy, connection, "is not on the egress list");
    } else if (address_parse(connection->wanted.host, connection->found.addresses)) {
        connection->found.count = 1;
        dial_next(proxy, connection);
    } else if (leaves_name_to_upstream(proxy, &connection->wanted)) {
        connection->upstream = proxy->list->upstream;
        ask_upstream(proxy, connection, connection->wanted.host);
    } else if ((connection->awaited = resolve_begin(&connection->wanted)) < 0) {
        give_up(proxy, connection, "could not be looked up just now");
    } else {
        connection->stage = RESOLVING;
    }
}

static void pump(struct egress_proxy *proxy, struct connection *connection)
{
    if (!tunnel_pump(&connection->tunnel, proxy->outbox))
        end(proxy, connection, connection->tunnel.is_broken ? "was reset" : NULL);
}

static void announce_closing(struct tunnel *tunnel, const char *bytes, size_t size, struct buffer *out)
{
    size_t place = head_follow_reply(&((struct connection *)tunnel)->reply, bytes, size);
    if (place > 0) {
        tunnel->filter = NULL;
        tunnel->credit += strlen(HEAD_CLOSING);
        tunnel_send(tunnel, bytes, place, out);
        tunnel_send(tunnel, HEAD_CLOSING, strlen(HEAD_CLOSING), out);
    }
    tunnel_send(tunnel, bytes + place, size - place, out);
}

static void begin_relay(struct egress_proxy *proxy, struct connection *connection, int fd)
{
    static const char established[] = "HTTP/1.1 200 Connection established\r\n\r\n";
    connection->stage = RELAYING;
    tunnel_attach(&connection->tunnel, fd);
    if (connection->is_connect) {
        tunnel_send(&connection->tunnel, established, sizeof established - 1, proxy->outbox);
    } else {
        connection->tunnel.filter = announce_closing;
        connection->tunnel.credit -= strlen(HEAD_CLOSING); /* kept back for it */
    }
    pump(proxy, connection);
}

static void finish_dial(struct egress_proxy *proxy, struct connection *connection)
{
    if (dial_succeeded(connection->awaited))
        begin_relay(proxy, connection, TAKE_FD(connection->awaited));
    else
        dial_next(proxy, connection);
}

static void follow_upstream(struct egress_proxy *proxy, struct connection *connection, bool is_ready)
{
    enum passage_state state = passage_advance(&connection->passage, is_ready);
    if (state == PASSAGE_OPEN)
        begin_relay(proxy, connection, passage_take_socket(&connection->passage));
    else if (state == PASSAGE_DECLINED)
        dial_next(proxy, connection);
    else if (state == PASSAGE_FAILED)
        give_up(proxy, connection, connection->passage.trouble);
}

static struct connection *find(struct egress_proxy *proxy, uint64_t id)
{
    for (size_t i = 0; i < TUNNELS; i++)
        if (proxy->connections[i].tunnel.id == id)
            return &proxy->connections[i];
    return NULL;
}

static void open_connection(struct egress_proxy *proxy, uint64_t id)
{
    struct connection opened = {tunnel_new(id), .awaited = -1};
    struct connection *place = find(proxy, 0);
    if (++proxy->opened > MOST_CONNECTIONS + 1)
        tunnel_say(&opened.tunnel, TUNNEL_GONE, proxy->outbox);
    else if (proxy->opened > MOST_CONNECTIONS)
        refuse(proxy, &opened, "429 Too Many Requests",
               "was past the 5,000 that one block, or all processes of a session, may make");
    else if (!place)
        refuse(proxy, &opened, "429 Too Many Requests", "was past the 64 that may be open at once");
    else
        *place = opened;
}

bool egress_receive(struct egress_proxy *proxy, struct frame frame)
{
    struct tunnel_message message;
    if (!tunnel_read_frame(frame, &message) || proxy->outbox->size > MOST_UNSENT + 2 * TUNNELS * TUNNEL_WINDOW)
        return false;
    struct connection *connection = find(proxy, message.id);
    if (!connection && message.word == TUNNEL_OPEN)
        open_connection(proxy, message.id);
    if (!connection)
        return true;
    if (!tunnel_hear(&connection->tunnel, &message))
        return false;
    if (connection->stage == READING_HEAD)
        read_head(proxy, connection);
    else if (connection->stage == RELAYING)
        pump(proxy, connection);
    return true;
}

void egress_prepare(struct egress_proxy *proxy, struct pollfd polls[TUNNELS])
{
    for (size_t i = 0; i < TUNNELS; i++) {
        const struct connection *connection = &proxy->connections[i];
        polls[i] = connection->stage == RELAYING ? tunnel_poll(&connection->tunnel)
                   : connection->stage == ASKING_UPSTREAM
                       ? passage_poll(&connection->passage)
                       : (struct pollfd){connection->awaited, connection->stage == DIALLING ? POLLOUT : POLLIN, 0};
        if (!connection->tunnel.id || (connection->stage == RELAYING && proxy->outbox->size > MOST_UNSENT))
            polls[i].fd = -1;
    }
}

void egress_tend(struct egress_proxy *proxy, const struct pollfd polls[TUNNELS])
{
    for (size_t i = 0; i < TUNNELS; i++) {
        struct connection *connection = &proxy->connections[i];
        if (connection->tunnel.id && connection->stage == ASKING_UPSTREAM) {
            follow_upstream(proxy, connection, polls[i].revents != 0);
        } else if (!polls[i].revents) {
            if (connection->tunnel.id && connection->stage == DIALLING && clock_now() >= connection->deadline)
                dial_next(proxy, connection);
        } else if (connection->stage == RESOLVING) {
            connection->found = resolve_finish(connection->awaited);
            dial_next(proxy, connection);
        } else {
            (connection->stage == DIALLING ? finish_dial : pump)(proxy, connection);
        }
    }
}

const char *egress_trouble(const struct egress_proxy *proxy)
{
    return buffer_text(&proxy->trouble);
}

struct egress_proxy *egress_open(const struct egress_list *list, struct egress_log log, struct buffer *outbox)
{
    struct egress_proxy *proxy = calloc(1, sizeof *proxy);
    if (proxy) {
        proxy->list = list;
        proxy->log = log;
        proxy->outbox = outbox;
    }
    return proxy;
}

void egress_close(struct egress_proxy *proxy)
{
    for (size_t i = 0; i < TUNNELS; i++) {
        struct connection *connection = &proxy->connections[i];
        if (connection->tunnel.id)
            end(proxy, connection, connection->stage == RESOLVING ? "was being looked up as the block ended" : NULL);
    }
    buffer_free(&proxy->trouble);
    free(proxy);
}
