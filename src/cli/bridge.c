#include "cli/bridge.h"

#include "base/address.h"
#include "base/text.h"
#include "cli/loopback.h"
#include "client/transfer.h"
#include "front/console/assets.h"
#include "http/answer.h"
#include "http/body.h"
#include "http/origin.h"

enum { MOST_CONNECTIONS = 128, BROWSER_SILENCE_S = 120, PIECE = 64 << 10 };

struct crossing {
    struct MHD_Connection *connection;
    char *target; /* the path and the query, as they were sent */
    bool is_admitted;
    struct buffer body;
    struct transfer transfer;
};

static const char *header_of(const struct crossing *crossing, const char *name)
{
    const char *value = MHD_lookup_connection_value(crossing->connection, MHD_HEADER_KIND, name);
    return value ? value : "";
}

/* Takes the response over; NULL stands for out of memory. */
static enum MHD_Result respond(const struct crossing *crossing, unsigned status, struct MHD_Response *response)
{
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    enum MHD_Result result = MHD_queue_response(crossing->connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result refuse(const struct crossing *crossing, unsigned status, const char *code, const char *detail)
{
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    error_set(&cause, SANDPOOL_E_DENIED, "%s", detail);
    error_set_name(&cause, code);
    return respond(crossing, status, answer_make_problem(status, cause));
}

/* A site that has pointed its name at this host still sends that name. Any port will do, for an SSH tunnel's sake. */
static bool names_loopback(const char *host)
{
    struct endpoint endpoint;
    return endpoint_parse(host, strlen(host), &endpoint) && is_loopback_host(endpoint.host);
}

static bool holds_secret(const struct bridge *bridge, const char *authorization)
{
    const size_t length = sizeof bridge->secret.text - 1;
    const char *token = bearer_token(authorization);
    return strlen(token) == length && sodium_memcmp(token, bridge->secret.text, length) == 0;
}

/* Answers at once all that is not for the daemon, so that no stranger's body is read. */
static enum MHD_Result admit(const struct bridge *bridge, struct crossing *crossing, const char *method,
                             const char *path)
{
    const char *host = header_of(crossing, MHD_HTTP_HEADER_HOST);
    const struct asset *asset = asset_find(path);
    if (!names_loopback(host))
        return refuse(crossing, MHD_HTTP_FORBIDDEN, "denied",
                      "the console answers only as localhost or a loopback address");
    if (asset && text_equal(method, "GET"))
        return respond(crossing, MHD_HTTP_OK, asset_make_response(asset));
    if (origin_judge(header_of(crossing, MHD_HTTP_HEADER_ORIGIN), header_of(crossing, "Sec-Fetch-Site"), host) ==
        ORIGIN_FOREIGN)
        return refuse(crossing, MHD_HTTP_FORBIDDEN, "denied", "a web page of another origin may not call this daemon");
    if (!holds_secret(bridge, header_of(crossing, MHD_HTTP_HEADER_AUTHORIZATION)))
        return refuse(crossing, MHD_HTTP_UNAUTHORIZED, "unauthorized",
                      "the secret is missing or wrong; open the whole address that 'sandpool console' printed");
    if (!text_starts_with(crossing->target, "/v1/") && !text_equal(crossing->target, "/metrics"))
        return refuse(crossing, MHD_HTTP_NOT_FOUND, "route_not_found", "the console passes on only /v1 and /metrics");
    crossing->is_admitted = true;
    return MHD_YES;
}

static ssize_t read_reply(void *transfer, uint64_t position, char *bytes, size_t size)
{
    (void)position;
    ssize_t got = transfer_read(transfer, bytes, size);
    return got > 0 ? got : got == 0 ? MHD_CONTENT_READER_END_OF_STREAM : MHD_CONTENT_READER_END_WITH_ERROR;
}

static enum MHD_Result pass_on(const struct bridge *bridge, struct crossing *crossing, const char *method)
{
    static const char *const kept[] = {"Content-Type", "Cache-Control", "Content-Disposition",
                                       "Content-Security-Policy"};
    AUTO(sandpool_error_free_p) sandpool_error *error = NULL;
    const struct http_reply *reply = &crossing->transfer.reply;
    /* The request has been read whole, so its socket is next readable when the browser hangs up. */
    int socket = MHD_get_connection_info(crossing->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    const struct transfer_order order = {method,
                                         crossing->target,
                                         header_of(crossing, MHD_HTTP_HEADER_ACCEPT),
                                         header_of(crossing, MHD_HTTP_HEADER_CONTENT_TYPE),
                                         &crossing->body,
                                         socket};
    if (crossing->body.failed)
        return refuse(crossing, MHD_HTTP_CONTENT_TOO_LARGE, "limit", "the body is too large for the console");
    if (transfer_begin(bridge->daemon, &order, &crossing->transfer, &error) < 0)
        return refuse(crossing, MHD_HTTP_BAD_GATEWAY, "unavailable", sandpool_error_message(error));
    struct MHD_Response *response = MHD_create_response_from_callback(
        reply->status == MHD_HTTP_NO_CONTENT ? 0 : MHD_SIZE_UNKNOWN, PIECE, read_reply, &crossing->transfer, NULL);
    for (size_t i = 0; response && i < COUNT(kept); i++)
        if (*http_reply_header(reply, kept[i]))
            MHD_add_response_header(response, kept[i], http_reply_header(reply, kept[i]));
    return respond(crossing, (unsigned)reply->status, response);
}

static void *on_request_line(void *unused, const char *target, struct MHD_Connection *connection)
{
    (void)unused;
    AUTO(free_p) struct crossing *crossing = calloc(1, sizeof *crossing);
    if (!crossing || !(crossing->target = strdup(target ? target : "")))
        return NULL;
    crossing->connection = connection;
    return TAKE(crossing);
}

/* Called once for the headers, once for each piece of the body, and once after that. */
static enum MHD_Result on_request(void *bridge, struct MHD_Connection *connection, const char *path, const char *method,
                                  const char *version, const char *piece, size_t *piece_size, void **own)
{
    (void)connection, (void)version;
    struct crossing *crossing = *own;
    if (!crossing)
        return MHD_NO;
    if (!crossing->is_admitted)
        return admit(bridge, crossing, method, path);
    if (*piece_size == 0)
        return pass_on(bridge, crossing, method);
    crossing->body.failed |= crossing->body.size + *piece_size > BODY_MAX_BYTES;
    buffer_append(&crossing->body, piece, *piece_size);
    *piece_size = 0;
    return MHD_YES;
}

static void on_end(void *unused, struct MHD_Connection *connection, void **own, enum MHD_RequestTerminationCode reason)
{
    (void)unused, (void)connection, (void)reason;
    AUTO(free_p) struct crossing *crossing = TAKE(*own);
    if (!crossing)
        return;
    transfer_free(&crossing->transfer);
    buffer_free(&crossing->body);
    free(crossing->target);
}

int bridge_start(struct bridge *bridge, unsigned port, sandpool_error **error)
{
    int listener = -1;
    TRY(loopback_listen(port, &listener, error));
    bridge->port = socket_port(listener);
    bridge->secret = id_random();
    // clang-format off
    bridge->server = MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC,
        0, NULL, NULL, on_request, bridge,
        MHD_OPTION_LISTEN_SOCKET, listener, /* which is its to close */
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)MOST_CONNECTIONS,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)BROWSER_SILENCE_S,
        MHD_OPTION_URI_LOG_CALLBACK, on_request_line, NULL,
        MHD_OPTION_NOTIFY_COMPLETED, on_end, NULL,
        MHD_OPTION_END);
    // clang-format on
    return bridge->server ? 0 : fail_errno(error, "cannot start the console's HTTP server");
}

void bridge_stop(struct bridge *bridge)
{
    if (bridge->server)
        MHD_stop_daemon(TAKE(bridge->server));
}
