#include "server/relay.h"

#include "base/text.h"
#include "run/request.h"

#include <limits.h>
#include <sys/param.h>

#define RELAYED_HEADER "Sandpool-Relayed"

enum { CONNECT_TIMEOUT_S = 3, PIECE = 64 << 10, WAIT_MS = 1000 };

struct relay {
    CURLM *multi;
    CURL *curl;
    struct curl_slist *headers;
    sandpool_request *hang_up;
    const char *piece; /* of the body, until libcurl has taken it */
    size_t piece_size;
    bool is_welcome, body_has_ended, has_head, has_ended;
    CURLcode result;
    struct http_reply reply; /* its body is what the client has yet to get */
};

enum relay_step relay_step_of(const struct call *call)
{
    const char *value = call_header(call, RELAYED_HEADER);
    return !*value ? RELAY_NONE : *value == '0' + RELAY_HANDED_OVER ? RELAY_HANDED_OVER : RELAY_TO_HOLDER;
}

bool relay_is_possible(const struct call *call)
{
    return relay_step_of(call) != RELAY_TO_HOLDER && socket_port(call->socket);
}

static CURL *new_handle(const struct call *call, const struct peer *peer, const char *target, int cancel_fd)
{
    AUTO(buffer_free) struct buffer url = {0};
    buffer_printf(&url, strchr(peer->host, ':') ? "%s://[%s]:%u/" : "%s://%s:%u/",
                  *call->certificate ? "https" : "http", peer->host, socket_port(call->socket));
    CURL *curl = url.failed ? NULL : http_handle(url.data, cancel_fd);
    if (!curl)
        return NULL;
    curl_easy_setopt(curl, CURLOPT_REQUEST_TARGET, target);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_S);
    /* A pod's address is in no certificate. To trust only this very one is stricter than to check a name. */
    curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    curl_easy_setopt(curl, CURLOPT_CAINFO, call->certificate);
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, 0L);
    return curl;
}

/* The last two are only for the call itself. */
static const char **compose_headers(const struct call *call, enum relay_step step, bool is_the_call,
                                    struct arena *arena)
{
    static const char *const kept[] = {
        "Authorization", "User-Agent", "Mcp-Session-Id", "MCP-Protocol-Version",
        "Mcp-Method",    "Mcp-Name",   "Accept",         "Content-Type",
    };
    AUTO(buffer_free) struct buffer lines = {0};
    /* The other end closes first, so that this one does not run out of ports. */
    buffer_printf(&lines, RELAYED_HEADER ": %d%cConnection: close%c", step, 0, 0);
    for (size_t i = 0; i < COUNT(kept) - (is_the_call ? 0 : 2); i++) {
        const char *value = call_header(call, kept[i]);
        if (*value)
            buffer_printf(&lines, "%s: %.*s%c", kept[i], (int)strcspn(value, "\r\n"), value, 0);
    }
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
    const struct http_request request = {method, body, .headers = compose_headers(call, RELAY_TO_HOLDER, false, &arena),
                                         .timeout_s =
                                             call->route->access == ACCESS_ADMIN ? WORK_TIMEOUT_S : QUESTION_TIMEOUT_S};
    if (!curl || !request.headers)
        return fail_memory(error);
    return http_exchange(curl, &request, reply, &cause) < 0 ? fail_unreachable(sandpool_error_message(cause), error)
                                                            : 0;
}

void relay_free(struct relay *relay)
{
    if (!relay)
        return;
    if (relay->multi && relay->curl)
        curl_multi_remove_handle(relay->multi, relay->curl);
    curl_easy_cleanup(relay->curl);
    curl_multi_cleanup(relay->multi);
    curl_slist_free_all(relay->headers);
    sandpool_request_free(relay->hang_up);
    http_reply_free(&relay->reply);
    free(relay);
}

DEFINE_RELEASE(struct relay, relay_free)

static size_t on_room(char *room, size_t one, size_t size, void *context)
{
    (void)one;
    struct relay *relay = context;
    relay->is_welcome = true;
    if (relay->piece_size == 0)
        return relay->body_has_ended ? 0 : CURL_READFUNC_PAUSE;
    size = MIN(size, relay->piece_size);
    memcpy(room, relay->piece, size);
    relay->piece += size;
    relay->piece_size -= size;
    return size;
}

static size_t on_header(char *bytes, size_t one, size_t size, void *context)
{
    (void)one;
    struct relay *relay = context;
    curl_easy_getinfo(relay->curl, CURLINFO_RESPONSE_CODE, &relay->reply.status);
    http_reply_add_header(&relay->reply, bytes, size);
    relay->has_head |= *bytes == '\r' && relay->reply.status >= MHD_HTTP_OK;
    return relay->reply.headers.failed || relay->reply.headers.size > PIECE ? 0 : size;
}

static size_t on_body(char *bytes, size_t one, size_t size, void *context)
{
    (void)one;
    struct buffer *body = &((struct relay *)context)->reply.body;
    buffer_append(body, bytes, size);
    return body->failed ? 0 : size;
}

int relay_begin(struct call *call, const struct peer *peer, enum relay_step step, int64_t size, sandpool_error **error)
{
    AUTO(arena_free) struct arena arena = {0};
    AUTO(relay_free_p) struct relay *relay = calloc(1, sizeof *relay);
    const char **lines = compose_headers(call, step, true, &arena);
    if (!relay || !lines || !(relay->curl = new_handle(call, peer, call->target, -1)) ||
        !(relay->multi = curl_multi_init()) ||
        !(relay->headers = curl_slist_append(NULL, size > SMALL_BODY ? "Expect: 100-continue" : "Expect:")))
        return fail_memory(error);
    for (; *lines; lines++)
        if (!curl_slist_append(relay->headers, *lines))
            return fail_memory(error);
    TRY(call_new_request(call, &relay->hang_up, error));
    CURL *curl = relay->curl;
    curl_easy_setopt(curl, CURLOPT_UPLOAD, (long)(size != 0));
    curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)size);
    curl_easy_setopt(curl, CURLOPT_EXPECT_100_TIMEOUT_MS, (long)INT_MAX);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, call->route->method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, relay->headers);
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, on_room);
    curl_easy_setopt(curl, CURLOPT_READDATA, relay);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, relay);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, relay);
    if (curl_multi_add_handle(relay->multi, curl) != CURLM_OK)
        return fail_memory(error);
    call->relay = TAKE(relay);
    return 0;
}

/* Moves the transfer on until `is_enough`, or its end. */
static void drive(struct relay *relay, bool (*is_enough)(const struct relay *relay))
{
    for (bool waits = false; !relay->has_ended && !is_enough(relay); waits = true) {
        struct curl_waitfd hang_up = {relay->hang_up->watch.cancel_fd, CURL_WAIT_POLLIN, 0};
        int running = 0;
        if (waits)
            curl_multi_poll(relay->multi, &hang_up, 1, WAIT_MS, NULL);
        CURLMcode code = curl_multi_perform(relay->multi, &running);
        const CURLMsg *end = curl_multi_info_read(relay->multi, &running);
        relay->has_ended = end || code != CURLM_OK || hang_up.revents;
        relay->result = end ? end->data.result : CURLE_ABORTED_BY_CALLBACK;
    }
}

static bool has_verdict(const struct relay *relay)
{
    return relay->is_welcome || relay->has_head;
}

static bool has_taken_piece(const struct relay *relay)
{
    return relay->piece_size == 0 || relay->has_head;
}

static bool has_head(const struct relay *relay)
{
    return relay->has_head;
}

static bool has_bytes(const struct relay *relay)
{
    return relay->reply.body.size > 0;
}

bool relay_is_welcome(struct relay *relay)
{
    drive(relay, has_verdict);
    return relay->is_welcome;
}

bool relay_feed(struct relay *relay, const char *bytes, size_t size)
{
    relay->piece = bytes;
    relay->piece_size = size;
    curl_easy_pause(relay->curl, CURLPAUSE_CONT);
    drive(relay, has_taken_piece);
    relay->piece_size = 0;
    return !relay->has_ended && !relay->has_head;
}

static ssize_t read_answer(void *context, uint64_t position, char *bytes, size_t size)
{
    (void)position;
    struct relay *relay = context;
    struct buffer *body = &relay->reply.body;
    drive(relay, has_bytes);
    if (body->size == 0)
        return relay->result == CURLE_OK ? MHD_CONTENT_READER_END_OF_STREAM : MHD_CONTENT_READER_END_WITH_ERROR;
    size = MIN(size, body->size);
    memcpy(bytes, body->data, size);
    buffer_drop_front(body, size);
    return (ssize_t)size;
}

static void release(void *relay)
{
    relay_free(relay);
}

int relay_answer(struct call *call, sandpool_error **error)
{
    static const char *const kept[] = {"Content-Type", "Cache-Control", "Retry-After", "WWW-Authenticate"};
    struct relay *relay = call->relay;
    relay->body_has_ended = true;
    curl_easy_pause(relay->curl, CURLPAUSE_CONT);
    drive(relay, has_head);
    if (!relay->has_head)
        return fail_unreachable(curl_easy_strerror(relay->result), error);
    long status = relay->reply.status;
    curl_off_t size = -1;
    curl_easy_getinfo(relay->curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &size);
    if (status == MHD_HTTP_NO_CONTENT)
        return answer_empty(call, error);
    struct MHD_Response *response = MHD_create_response_from_callback(size < 0 ? MHD_SIZE_UNKNOWN : (uint64_t)size,
                                                                      PIECE, read_answer, relay, release);
    for (size_t i = 0; response && i < COUNT(kept); i++)
        if (*http_reply_header(&relay->reply, kept[i]))
            MHD_add_response_header(response, kept[i], http_reply_header(&relay->reply, kept[i]));
    if (response)
        call->relay = NULL;
    return answer(call, (unsigned)status, NULL, response, error);
}
