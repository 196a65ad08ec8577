/* A server in a sandbox, reached by the host name PORT-ID.DOMAIN. Nothing that it answers is trusted. */
#include "base/http.h"
#include "base/id.h"
#include "base/text.h"
#include "front/e2b/access.h"
#include "front/e2b/errors.h"
#include "front/e2b/routes.h"
#include "http/answer.h"
#include "session/streams.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/param.h>

enum { AGENT_PORT = 49983, INTERPRETER_PORT = 49999, LONGEST_HEAD = 16 << 10, PIECE = 64 << 10 };

struct host {
    unsigned port; /* 0 if the name is no sandbox's */
    struct id id;
};

struct passage {
    struct call *call;
    sandpool_channel *channel;
    int cancel_fd;
    struct buffer heard; /* from the server, and not yet passed on */
    bool has_heard_all;
    struct http_reply reply;
};

static struct host host_of(const struct call *call)
{
    const char *domain = call->config->server.sandbox_domain;
    const char *name = call_header(call, MHD_HTTP_HEADER_HOST);
    size_t digits = strspn(name, "0123456789");
    struct host host = {0};
    if (!domain || digits == 0 || digits > 5 || name[digits] != '-')
        return host;
    const char *id = name + digits + 1;
    const char *rest = id + strspn(id, "0123456789abcdef");
    if (rest - id != sizeof host.id.text - 1 || *rest != '.' || strcspn(rest + 1, ":") != strlen(domain) ||
        strncasecmp(rest + 1, domain, strlen(domain)) != 0)
        return host;
    memcpy(host.id.text, id, sizeof host.id.text - 1);
    host.port = (unsigned)strtoul(name, NULL, 10);
    return host;
}

/* Under those two ports a client means our own routes. */
static bool is_for_a_port(const struct call *call)
{
    unsigned port = host_of(call).port;
    return port && port != AGENT_PORT && port != INTERPRETER_PORT;
}

static bool is_among(const char *name, const char *const *names)
{
    while (*names && strcasecmp(*names, name) != 0)
        names++;
    return *names;
}

static bool is_of_one_hop(const char *name)
{
    return is_among(name, (const char *const[]){"Connection", "Keep-Alive", "Proxy-Authorization", "TE", "Expect",
                                                "Transfer-Encoding", "Trailer", "Content-Length", NULL});
}

static bool is_ours(const struct call *call, const char *name)
{
    return is_among(name, (const char *const[]){E2B_TRAFFIC_HEADER, "X-Access-Token", "X-API-KEY", NULL}) ||
           (call->has_our_bearer && strcasecmp(name, MHD_HTTP_HEADER_AUTHORIZATION) == 0);
}

/* HTTP/1.0, whose answer has no chunks and ends with its connection. Only an upgrade needs 1.1. */
static int send_request(struct passage *passage, bool upgrades, sandpool_error **error)
{
    struct call *call = passage->call;
    AUTO(buffer_free) struct buffer head = {0};
    const char *name = NULL;
    const char *value = NULL;
    const void *bytes = NULL;
    buffer_printf(&head, "%s %s HTTP/1.%d\r\nConnection: %s\r\n", call->head->method, call->head->target, upgrades,
                  upgrades ? "Upgrade" : "close");
    if (*call_header(call, MHD_HTTP_HEADER_CONTENT_LENGTH))
        buffer_printf(&head, "Content-Length: %llu\r\n", (unsigned long long)call->head->announced_size);
    for (size_t place = 0; exchange_next_header(call->exchange, &place, &name, &value);)
        if (!is_of_one_hop(name) && !is_ours(call, name))
            buffer_printf(&head, "%s: %s\r\n", name, value);
    buffer_append_text(&head, "\r\n");
    TRY(head.failed ? fail_memory(error)
                    : stream_write(passage->channel, head.data, head.size, passage->cancel_fd, error));
    for (ssize_t size = 0; (size = call_read(call, &bytes, error)) != 0;) {
        TRY((int)MIN(size, 0));
        /* A server may answer, and hang up, before it has read all. */
        if (stream_write(passage->channel, bytes, (size_t)size, passage->cancel_fd, NULL) < 0)
            break;
    }
    return 0;
}

static void note_event(struct passage *passage, const sandpool_event *event)
{
    if (event->kind == SANDPOOL_EVENT_DATA)
        buffer_append(&passage->heard, event->bytes, event->size);
    passage->has_heard_all = event->kind == SANDPOOL_EVENT_DATA_END || event->kind == SANDPOOL_EVENT_END;
}

static int hear_more(struct passage *passage, sandpool_error **error)
{
    const sandpool_event *event = NULL;
    TRY(stream_read(passage->channel, INT64_MAX, passage->cancel_fd, &event, error));
    note_event(passage, event);
    return passage->heard.failed ? fail_memory(error) : 0;
}

static int fail_not_http(sandpool_error **error)
{
    return fail_named(error, SANDPOOL_E_INVALID, "bad_gateway",
                      "the server on that port gave no HTTP answer with up to 16 KiB of headers");
}

static int read_head(struct passage *passage, sandpool_error **error)
{
    const char *end = NULL;
    while (!(end = strstr(buffer_text(&passage->heard), "\r\n\r\n")))
        TRY(passage->has_heard_all || passage->heard.size > LONGEST_HEAD ? fail_not_http(error)
                                                                         : hear_more(passage, error));
    const char *head = passage->heard.data;
    long status = passage->reply.status = strtol(head + strcspn(head, " "), NULL, 10);
    if (!text_starts_with(head, "HTTP/1.") || end - head > LONGEST_HEAD || status < 101 || status > 599)
        return fail_not_http(error);
    for (const char *line = strchr(head, '\n') + 1; line < end; line += strcspn(line, "\n") + 1)
        http_reply_add_header(&passage->reply, line, strcspn(line, "\n"));
    buffer_drop_front(&passage->heard, (size_t)(end - head) + 4);
    return passage->reply.headers.failed ? fail_memory(error) : 0;
}

/* libmicrohttpd refuses a header with a line end or a blank where none may be. */
static int answer_as_server(struct passage *passage, struct MHD_Response *response, sandpool_error **error)
{
    const struct buffer *lines = &passage->reply.headers;
    for (size_t at = 0; response && at < lines->size; at += strlen(lines->data + at) + 1) {
        AUTO(free_p) char *name = strdup(lines->data + at);
        char *value = name;
        if (strsep(&value, ":") && value && !is_of_one_hop(name))
            MHD_add_response_header(response, name, value + strspn(value, " \t"));
    }
    return answer(passage->call, (unsigned)passage->reply.status, NULL, response, error);
}

static int pass_body(struct passage *passage, sandpool_error **error)
{
    struct exchange *exchange = passage->call->exchange;
    const char *length = http_reply_header(&passage->reply, MHD_HTTP_HEADER_CONTENT_LENGTH);
    uint64_t left = *length ? MIN(strtoull(length, NULL, 10), INT64_MAX) : MHD_SIZE_UNKNOWN;
    if (passage->reply.status < MHD_HTTP_OK || *http_reply_header(&passage->reply, MHD_HTTP_HEADER_TRANSFER_ENCODING))
        return fail_not_http(error);
    TRY(answer_as_server(passage, exchange_make_stream(exchange, (struct stream_order){left, .is_endless = !*length}),
                         error));
    for (;;) {
        size_t size = MIN(passage->heard.size, left);
        if (!exchange_write(exchange, buffer_text(&passage->heard), size, passage->cancel_fd))
            return 0;
        if ((left -= size) == 0 || passage->has_heard_all)
            break;
        buffer_truncate(&passage->heard, 0);
        TRY(hear_more(passage, error));
    }
    if (left == 0 || !*length)
        exchange_end_writing(exchange);
    return 0;
}

/* These two give whether anything moved, or -1 once an end has gone. Each way holds one piece. */
static int carry_down(struct passage *passage, int client)
{
    struct buffer *heard = &passage->heard;
    const sandpool_event *event = NULL;
    if (heard->size == 0 && (passage->has_heard_all || stream_take(passage->channel, &event, NULL) < 0))
        return -1;
    if (event)
        note_event(passage, event);
    ssize_t sent = heard->size ? send(client, heard->data, heard->size, MSG_NOSIGNAL) : 0;
    if (heard->failed || (sent < 0 && errno != EAGAIN))
        return -1;
    buffer_drop_front(heard, (size_t)MAX(sent, 0));
    return sent > 0 || (event && event->kind != SANDPOOL_EVENT_NONE);
}

static int carry_up(struct passage *passage, int client, struct buffer *said)
{
    char *room = said->size ? NULL : buffer_reserve(said, PIECE);
    ssize_t got = room ? recv(client, room, PIECE, 0) : 0;
    if (said->failed || (room && (got == 0 || (got < 0 && errno != EAGAIN))))
        return -1;
    buffer_commit(said, (size_t)MAX(got, 0));
    ssize_t sent = said->size ? stream_offer(passage->channel, said->data, said->size, NULL) : 0;
    buffer_drop_front(said, (size_t)MAX(sent, 0));
    return sent < 0 ? -1 : sent > 0;
}

static int pass_upgraded(struct passage *passage, int *event, sandpool_error **error)
{
    struct exchange *exchange = passage->call->exchange;
    AUTO(buffer_free) struct buffer said = {0};
    if ((*event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return fail_errno(error, "cannot serve the request");
    TRY(stream_wake(passage->channel, (struct waker){wake_by_eventfd, event}, error));
    TRY(answer_as_server(passage, exchange_make_upgrade(exchange, true), error));
    for (int client = exchange_await_upgrade(exchange, &said); client >= 0;) {
        eventfd_read(*event, &(eventfd_t){0});
        int down = carry_down(passage, client);
        int up = carry_up(passage, client, &said);
        struct pollfd polls[] = {{client, (short)((said.size ? 0 : POLLIN) | (passage->heard.size ? POLLOUT : 0)), 0},
                                 {*event, POLLIN, 0}};
        if (down < 0 || up < 0 ||
            (!down && !up && poll(polls, COUNT(polls), -1) > 0 && said.size &&
             (polls[0].revents & (POLLHUP | POLLERR))))
            break;
    }
    return 0;
}

static void passage_free(struct passage *passage)
{
    sandpool_channel_close(passage->channel);
    buffer_free(&passage->heard);
    http_reply_free(&passage->reply);
}

static int serve_port(struct call *call, sandpool_error **error)
{
    AUTO(close_p) int event = -1; /* outlasts the channel, whose waker has it */
    AUTO(passage_free) struct passage passage = {.call = call};
    const struct host host = host_of(call);
    bool upgrades = strcasecmp(call_header(call, MHD_HTTP_HEADER_UPGRADE), "websocket") == 0;
    struct visit visit;
    if (!text_equal(host.id.text, call->session))
        return call_refuse(call, MHD_HTTP_UNAUTHORIZED, "unauthorized", "that is another sandbox's traffic token",
                           error);
    TRY(visit_begin(call, &visit, error));
    if (!visit.has_ports_by_host)
        return fail(error, SANDPOOL_E_DENIED, "the sandbox's profile does not have 'session: {ports_by_host: true}'");
    if (*call_header(call, MHD_HTTP_HEADER_TRANSFER_ENCODING))
        return fail(error, SANDPOOL_E_INVALID, "a request to a sandbox's port needs a Content-Length, and no chunks");
    TRY(call_waiting_caller(call, &visit.caller, error));
    passage.cancel_fd = visit.caller.cancel_fd;
    TRY(session_connect(&visit.caller, host.port, &passage.channel, error));
    TRY(send_request(&passage, upgrades, error));
    TRY(read_head(&passage, error));
    return upgrades && passage.reply.status == MHD_HTTP_SWITCHING_PROTOCOLS ? pass_upgraded(&passage, &event, error)
                                                                            : pass_body(&passage, error);
}

static const struct dialect by_traffic_token = {.admit = e2b_admit_traffic, .answer_error = e2b_answer_sandbox_error};

const struct route e2b_port_routes[] = {
    {"ANY", "{port}-{id}.{domain}", serve_port, .reads_body = true, .may_wait = true, .dialect = &by_traffic_token,
     .takes = is_for_a_port},
    {0},
};
