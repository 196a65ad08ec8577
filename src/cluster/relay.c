#include "cluster/relay.h"

#include "base/text.h"
#include "base/upgrade.h"
#include "http/answer.h"
#include "wire/duplex.h"

#include <limits.h>
#include <poll.h>
#include <sys/param.h>

#define RELAYED_HEADER "Sandpool-Relayed"
/* The other end closes first, so that this one does not run out of ports. */
#define CLOSE_HEADER "Connection: close"

enum { CONNECT_TIMEOUT_S = 3, PIECE = 64 << 10 };

struct relay {
    struct call *call;
    CURL *curl;
    const char *piece; /* of the body, until libcurl has taken it */
    size_t piece_size;
    bool has_whole_body;
    struct http_reply reply; /* only its head */
};

enum relay_step relay_step_of(const struct call *call)
{
    const char *value = call_header(call, RELAYED_HEADER);
    return !*value                                      ? RELAY_NONE
           : *value > '0' && *value <= '0' + RELAY_LAST ? (enum relay_step)(*value - '0')
                                                        : RELAY_LAST;
}

bool relay_is_possible(const struct call *call)
{
    return relay_step_of(call) < RELAY_TO_HOME && relay_may_follow(call);
}

bool relay_may_follow(const struct call *call)
{
    return relay_step_of(call) < RELAY_LAST && socket_port(call->head->socket);
}

static CURL *new_handle(const struct call *call, const struct peer *peer, const char *target, int cancel_fd)
{
    AUTO(buffer_free) struct buffer url = {0};
    buffer_printf(&url, strchr(peer->host, ':') ? "%s://[%s]:%u/" : "%s://%s:%u/",
                  *call->certificate ? "https" : "http", peer->host, socket_port(call->head->socket));
    CURL *curl = url.failed ? NULL : http_handle(url.data, cancel_fd);
    if (!curl)
        return NULL;
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_REQUEST_TARGET, target);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_S);
    /* A pod's address is in no certificate. To trust only this very one is stricter than to check a name. */
    curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    curl_easy_setopt(curl, CURLOPT_CAINFO, call->certificate);
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, 0L);
    return curl;
}

static void add_header(struct buffer *lines, const char *name, const char *value)
{
    if (*value)
        buffer_printf(lines, "%s: %.*s%c", name, (int)strcspn(value, "\r\n"), value, 0);
}

/* The last two are only for the call itself. */
static const char **compose_headers(const struct call *call, enum relay_step step, bool is_the_call,
                                    struct arena *arena)
{
    static const char *const kept[] = {
        "Authorization",
        "User-Agent",
        "Mcp-Session-Id",
        "MCP-Protocol-Version",
        "Mcp-Method",
        "Mcp-Name",
        "X-API-KEY",
        "X-Access-Token",
        "E2B-Traffic-Access-Token",
        "E2b-Sandbox-Id",
        "Idempotency-Key",
        "Connect-Timeout-Ms",
        "Content-Encoding",
        "Accept",
        "Content-Type",
    };
    AUTO(buffer_free) struct buffer lines = {0};
    buffer_printf(&lines, RELAYED_HEADER ": %d%c", step, 0);
    if (!is_the_call)
        buffer_append(&lines, CLOSE_HEADER, sizeof CLOSE_HEADER);
    for (size_t i = 0; i < COUNT(kept) - (is_the_call ? 0 : 2); i++) {
        add_header(&lines, kept[i], call_header(call, kept[i]));
    }
    const char *name = NULL;
    const char *value = NULL;
    for (size_t place = 0; exchange_next_header(call->exchange, &place, &name, &value);)
        if (strncasecmp(name, "X-Metadata-", strlen("X-Metadata-")) == 0 && !strpbrk(name, "\r\n"))
            add_header(&lines, name, value);
    return lines.failed ? NULL : arena_split(arena, lines.data, lines.size);
}

static int fail_unreachable(const char *reason, sandpool_error **error)
{
    return fail(error, SANDPOOL_E_ENGINE, "another daemon, which this request needs, did not answer: %s; try again",
                reason);
}

int relay_ask(const struct call *call, const struct peer *peer, const char *method, const char *target,
              const struct buffer *body, struct http_reply *reply, sandpool_error **error)
{
    /* Only a rotation takes long, and it may pull and scan. */
    enum { QUESTION_TIMEOUT_S = 5, WORK_TIMEOUT_S = 3600 };
    AUTO(arena_free) struct arena arena = {0};
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    AUTO(curl_easy_cleanup_p) CURL *curl = new_handle(call, peer, target, call->stop_fd);
    const struct http_request request = {method, body, .headers = compose_headers(call, RELAY_TO_HOME, false, &arena),
                                         .timeout_s =
                                             call->route->access == ACCESS_ADMIN ? WORK_TIMEOUT_S : QUESTION_TIMEOUT_S};
    if (!curl || !request.headers)
        return fail_memory(error);
    return http_exchange(curl, &request, reply, &cause) < 0 ? fail_unreachable(sandpool_error_message(cause), error)
                                                            : 0;
}

/* With a large body, libcurl asks only once the other daemon has, and only then is the client asked. */
static size_t on_room(char *room, size_t one, size_t size, void *context)
{
    (void)one;
    struct relay *relay = context;
    if (relay->piece_size == 0 && !relay->has_whole_body) {
        ssize_t got = call_read(relay->call, (const void **)&relay->piece, NULL);
        if (got < 0)
            return CURL_READFUNC_ABORT;
        relay->piece_size = (size_t)got;
    }
    size = MIN(size, relay->piece_size);
    if (size > 0)
        memcpy(room, relay->piece, size);
    relay->piece += size;
    relay->piece_size -= size;
    return size;
}

static int answer_like(struct call *call, const struct http_reply *reply, struct MHD_Response *response,
                       sandpool_error **error)
{
    static const char *const kept[] = {"Content-Type",     "Cache-Control",       "Retry-After",
                                       "WWW-Authenticate", "Content-Disposition", "Content-Security-Policy"};
    for (size_t i = 0; response && i < COUNT(kept); i++)
        if (*http_reply_header(reply, kept[i]))
            MHD_add_response_header(response, kept[i], http_reply_header(reply, kept[i]));
    return answer(call, (unsigned)reply->status, NULL, response, error);
}

static size_t on_header(char *bytes, size_t one, size_t size, void *context)
{
    (void)one;
    struct relay *relay = context;
    struct call *call = relay->call;
    curl_easy_getinfo(relay->curl, CURLINFO_RESPONSE_CODE, &relay->reply.status);
    http_reply_add_header(&relay->reply, bytes, size);
    if (relay->reply.headers.failed || relay->reply.headers.size > PIECE)
        return 0;
    if (*bytes != '\r' || relay->reply.status < MHD_HTTP_OK || call->answered)
        return size;
    const char *length = http_reply_header(&relay->reply, MHD_HTTP_HEADER_CONTENT_LENGTH);
    const struct stream_order order = {*length ? strtoull(length, NULL, 10) : MHD_SIZE_UNKNOWN,
                                       .is_endless = !call->route->starts_work && !call->route->may_wait && !*length};
    int result = relay->reply.status == MHD_HTTP_NO_CONTENT
                     ? answer_empty(call, NULL)
                     : answer_like(call, &relay->reply, exchange_make_stream(call->exchange, order), NULL);
    return result < 0 ? 0 : size;
}

static size_t on_body(char *bytes, size_t one, size_t size, void *context)
{
    (void)one;
    return exchange_write(((struct relay *)context)->call->exchange, bytes, size, -1) ? size : 0;
}

static int relay_plainly(struct call *call, CURL *curl, const char **lines, const struct buffer *body,
                         sandpool_error **error)
{
    struct relay relay = {call, curl, body ? buffer_text(body) : "", body ? body->size : 0, .has_whole_body = body};
    int64_t size = body                                                    ? (int64_t)body->size
                   : *call_header(call, MHD_HTTP_HEADER_TRANSFER_ENCODING) ? -1
                                                                           : (int64_t)call->head->announced_size;
    AUTO(curl_slist_free_all_p)
    struct curl_slist *headers = curl_slist_append(NULL, size > SMALL_BODY ? "Expect: 100-continue" : "Expect:");
    if (!headers || !curl_slist_append(headers, CLOSE_HEADER))
        return fail_memory(error);
    for (; *lines; lines++)
        if (!curl_slist_append(headers, *lines))
            return fail_memory(error);
    curl_easy_setopt(curl, CURLOPT_UPLOAD, (long)(size != 0));
    curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)size);
    curl_easy_setopt(curl, CURLOPT_EXPECT_100_TIMEOUT_MS, (long)INT_MAX);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, call->route->method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, on_room);
    curl_easy_setopt(curl, CURLOPT_READDATA, &relay);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, &relay);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &relay);
    CURLcode result = curl_easy_perform(curl);
    long request_size = 0;
    curl_easy_getinfo(curl, CURLINFO_REQUEST_SIZE, &request_size);
    call->peer_was_gone = request_size == 0 && result != CURLE_ABORTED_BY_CALLBACK;
    http_reply_free(&relay.reply);
    if (result == CURLE_OK)
        exchange_end_writing(call->exchange);
    return call->answered ? 0 : fail_unreachable(curl_easy_strerror(result), error);
}

/* Until either end goes. Each way holds one piece. */
static void carry(struct upgrade *other, int client, struct buffer *up)
{
    AUTO(buffer_free) struct buffer down = {0};
    for (;;) {
        char *room = down.size ? NULL : buffer_reserve(&down, PIECE);
        ssize_t got = room ? upgrade_receive(other, NULL, NULL, room, PIECE) : 0;
        if (got > 0)
            buffer_commit(&down, (size_t)got);
        ssize_t sent = down.size ? send(client, down.data, down.size, MSG_NOSIGNAL) : 0;
        if (got < 0 || down.failed || (sent < 0 && errno != EAGAIN))
            return;
        buffer_drop_front(&down, (size_t)MAX(sent, 0));
        room = up->size ? NULL : buffer_reserve(up, PIECE);
        ssize_t heard = room ? recv(client, room, PIECE, 0) : 0;
        if (up->failed || (room && (heard == 0 || (heard < 0 && errno != EAGAIN))))
            return;
        if (heard > 0)
            buffer_commit(up, (size_t)heard);
        ssize_t passed = up->size ? upgrade_send(other, up->data, up->size) : 0;
        if (passed < 0)
            return;
        buffer_drop_front(up, (size_t)passed);
        struct pollfd polls[] = {{client, (short)((up->size ? 0 : POLLIN) | (down.size ? POLLOUT : 0)), 0},
                                 {other->fd, (short)((down.size ? 0 : POLLIN) | (up->size ? POLLOUT : 0)), 0}};
        if (got <= 0 && sent <= 0 && heard <= 0 && passed <= 0 && poll(polls, COUNT(polls), -1) > 0 &&
            (((polls[0].revents & (POLLHUP | POLLERR)) && up->size) ||
             ((polls[1].revents & (POLLHUP | POLLERR)) && down.size)))
            return;
    }
}

static int relay_upgrade(struct call *call, CURL *curl, const char **lines, sandpool_error **error)
{
    AUTO(upgrade_close) struct upgrade other = {.connection = curl};
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    AUTO(http_reply_free) struct http_reply reply = {0};
    AUTO(buffer_free) struct buffer text = {0};
    TRY(call_read_json(call, error));
    TRY(body_end(&call->body, error));
    const char *body = call->body.value ? json_object_to_json_string_ext(call->body.value, JSON_C_TO_STRING_PLAIN) : "";
    buffer_printf(&text, "%s %s HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: " DUPLEX_PROTOCOL "\r\n",
                  call->route->method, call->head->target);
    for (; *lines; lines++)
        buffer_printf(&text, "%s\r\n", *lines);
    buffer_printf(&text, "Content-Length: %zu\r\n\r\n%s", body ? strlen(body) : 0, body ? body : "");
    if (http_connect(curl, &cause) < 0 || !upgrade_open(&other, &text, call->cancel_fd, &reply))
        return fail_unreachable(cause ? sandpool_error_message(cause) : "no reply came", error);
    if (reply.status != MHD_HTTP_SWITCHING_PROTOCOLS)
        return answer_like(call, &reply,
                           MHD_create_response_from_buffer(reply.body.size, reply.body.data, MHD_RESPMEM_MUST_COPY),
                           error);
    TRY(answer_upgrade(call, DUPLEX_PROTOCOL, !call->route->starts_work, error));
    int client = exchange_await_upgrade(call->exchange, &text);
    if (client >= 0)
        carry(&other, client, &text);
    return 0;
}

int relay_call(struct call *call, const struct peer *peer, enum relay_step step, const struct buffer *body,
               sandpool_error **error)
{
    AUTO(arena_free) struct arena arena = {0};
    struct caller caller;
    /* It keeps this thread, also where the other daemon needs none. */
    if (!call->route->starts_work && !call->route->may_wait && text_equal(call->route->method, "GET"))
        TRY(clients_claim(call->clients, call->head->claim, CLAIM_WORK, call->tenant, call->config->tenant_count,
                          error));
    TRY(call_waiting_caller(call, &caller, error));
    AUTO(curl_easy_cleanup_p) CURL *curl = new_handle(call, peer, call->head->target, caller.cancel_fd);
    const char **lines = compose_headers(call, step, true, &arena);
    if (!curl || !lines)
        return fail_memory(error);
    return !body && !call->route->dialect &&
                   strcasecmp(call_header(call, MHD_HTTP_HEADER_UPGRADE), DUPLEX_PROTOCOL) == 0
               ? relay_upgrade(call, TAKE(curl), lines, error)
               : relay_plainly(call, curl, lines, body, error);
}
