/* Connections, and each request's way from its headers to its route. */
#include "server/server.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "pool/transfers.h"
#include "server/call.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <strings.h>
#include <sys/eventfd.h>
#include <sys/param.h>

enum {
    MAX_CONNECTIONS = 512,
    CONNECTION_MEMORY = 128 << 10, /* bounds the headers, and sets the size of a body's pieces */
    THREAD_STACK = 1 << 20,
    SILENCE_S = 60,     /* between requests, or from a client that does not read its answer */
    REQUEST_MS = 10000, /* to send a request, plus time for its body at this rate: */
    SLOWEST_BYTES_PER_MS = 16,
    SMALL_BODY = 1 << 20,
    LAST_ANSWERS_MS = 2000,
};

/* libmicrohttpd's own timeout starts again with every byte, so a client that drips needs this one. */
struct client {
    struct client *next;
    int socket;
    _Atomic int64_t deadline; /* 0 while it is the client that waits */
    bool url_has_nul;
};

struct server {
    struct MHD_Daemon *daemon;
    sandpool_pool *pool;
    bool needs_token;
    uint8_t token_hash[crypto_hash_sha256_BYTES];
    int stop_fd;
    atomic_bool draining;
    atomic_uint calls;
    pthread_mutex_t lock;
    struct client *clients;
};

static struct client *client_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **own,
                          enum MHD_ConnectionNotificationCode event)
{
    struct server *server = context;
    struct client *client = event == MHD_CONNECTION_NOTIFY_STARTED ? calloc(1, sizeof *client) : *own;
    if (!client)
        return;
    pthread_mutex_lock(&server->lock);
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        /* A copy, since libmicrohttpd may close its own before it tells us, and the number be used again. */
        client->socket = fcntl(MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
                               F_DUPFD_CLOEXEC, 0);
        client->deadline = clock_after_ms(REQUEST_MS);
        client->next = server->clients;
        *own = server->clients = client;
    } else {
        struct client **link = &server->clients;
        while (*link != client)
            link = &(*link)->next;
        *link = client->next;
        close_p(&client->socket);
        free(client);
    }
    pthread_mutex_unlock(&server->lock);
}

void server_tend(struct server *server)
{
    pthread_mutex_lock(&server->lock);
    for (struct client *client = server->clients; client; client = client->next) {
        int64_t deadline = client->deadline;
        if (deadline && clock_now() > deadline)
            shutdown(client->socket, SHUT_RDWR);
    }
    pthread_mutex_unlock(&server->lock);
}

static void *on_request_line(void *context, const char *url, struct MHD_Connection *connection)
{
    (void)context;
    struct client *client = client_of(connection);
    if (client) {
        client->deadline = clock_after_ms(REQUEST_MS);
        client->url_has_nul = url && strstr(url, "%00");
    }
    return NULL;
}

static const char *header(const struct call *call, const char *name)
{
    const char *value = MHD_lookup_connection_value(call->connection, MHD_HEADER_KIND, name);
    return value ? value : "";
}

static uint64_t announced_size(const struct call *call)
{
    return strtoull(header(call, MHD_HTTP_HEADER_CONTENT_LENGTH), NULL, 10);
}

static bool is_authorised(const struct server *server, const struct call *call)
{
    const char *value = header(call, MHD_HTTP_HEADER_AUTHORIZATION);
    if (!server->needs_token || (call->route && call->route->is_public))
        return true;
    if (strncasecmp(value, "Bearer ", 7) != 0)
        return false;
    uint8_t hash[crypto_hash_sha256_BYTES];
    crypto_hash_sha256(hash, (const uint8_t *)value + 7, strlen(value + 7));
    return sodium_memcmp(hash, server->token_hash, sizeof hash) == 0;
}

static int check_size(const struct call *call, uint64_t size, sandpool_error **error)
{
    int64_t limit = call->lease.sandbox ? call->lease.sandbox->profile->limits.workspace : BODY_MAX_BYTES;
    if (size > (uint64_t)limit)
        return fail(error, SANDPOOL_E_LIMIT, "the body is larger than %s, which is the %s", show_size(limit).text,
                    call->lease.sandbox ? "size of the workspace" : "limit; put large files in a session");
    return 0;
}

static int refuse(struct call *call, unsigned status, const char *detail, sandpool_error **error)
{
    call->refusal = status;
    return fail(error, SANDPOOL_E_INVALID, "%s", detail);
}

static int begin_call(const struct server *server, struct call *call, const char *method, const char *url,
                      sandpool_error **error)
{
    TRY(route_find(call, method, url, error));
    if (!is_authorised(server, call))
        return refuse(
            call, MHD_HTTP_UNAUTHORIZED,
            "the token is missing or wrong; send the daemon's as 'Authorization: Bearer TOKEN', or set SANDPOOL_TOKEN",
            error);
    if (!call->route && call->allowed.size)
        return refuse(call, MHD_HTTP_METHOD_NOT_ALLOWED, "this route takes only the methods in the Allow header",
                      error);
    if (!call->route || client_of(call->connection)->url_has_nul)
        return fail(error, SANDPOOL_E_NOT_FOUND, "there is no such route");
    if (call->draining && call->route->starts_work)
        return fail(error, SANDPOOL_E_ENGINE, "the daemon is shutting down");
    if (call->route->begin_upload)
        TRY(call->route->begin_upload(call, error));
    return check_size(call, announced_size(call), error);
}

/* No answer can be sent in the middle of a body, so one that is past its limit ends the connection. */
static bool take_piece(struct call *call, const char *bytes, size_t size)
{
    call->received += size;
    if (check_size(call, call->received, NULL) < 0)
        return false;
    if (!call->failure && call->lease.sandbox)
        upload_write(call->lease.sandbox, bytes, size, &call->failure);
    else if (!call->failure)
        body_feed(&call->body, bytes, size, &call->failure);
    return true;
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *url, const char *method,
                                  const char *version, const char *piece, size_t *piece_size, void **own)
{
    (void)version;
    struct server *server = context;
    struct client *client = client_of(connection);
    struct call *call = *own;
    if (!client)
        return MHD_NO;
    int64_t left = client->deadline - clock_now();
    client->deadline = 0;
    if (!call) {
        if (!(call = *own = malloc(sizeof *call)))
            return MHD_NO;
        server->calls++;
        *call = (struct call){server->pool, connection, client->socket, .stop_fd = server->stop_fd,
                              .draining = server->draining};
        /* Refusing at once closes the connection, and a client that is still sending would see only that. */
        if (begin_call(server, call, method, url, &call->failure) == 0 || announced_size(call) <= SMALL_BODY) {
            client->deadline = clock_after_ms(REQUEST_MS);
            return MHD_YES;
        }
    } else if (*piece_size > 0) {
        bool taken = take_piece(call, piece, *piece_size);
        client->deadline =
            clock_now() + MIN(left + (int64_t)*piece_size * 1000 / SLOWEST_BYTES_PER_MS, REQUEST_MS * 1000);
        *piece_size = 0;
        return taken ? MHD_YES : MHD_NO;
    } else if (!call->failure) {
        call->route->serve(call, &call->failure);
    }
    if (call->failure)
        answer_error(call, call->failure);
    return call->answered ? MHD_YES : MHD_NO;
}

static void on_request_end(void *context, struct MHD_Connection *connection, void **own,
                           enum MHD_RequestTerminationCode reason)
{
    (void)reason;
    struct server *server = context;
    AUTO(free_p) struct call *call = TAKE(*own);
    if (!call)
        return;
    if (call->lease.sandbox)
        upload_abandon(call->lease.sandbox);
    lease_release(&call->lease);
    body_free(&call->body);
    sandpool_error_free(call->failure);
    buffer_free(&call->allowed);
    free(call->path);
    client_of(connection)->deadline = clock_after_ms(SILENCE_S * 1000);
    server->calls--;
}

int server_start(sandpool_pool *pool, int listener, const char *token, struct server **server, sandpool_error **error)
{
    AUTO(free_p) struct server *made = malloc(sizeof *made);
    if (!made)
        return fail_memory(error);
    *made = (struct server){.pool = pool, .needs_token = *token, .lock = PTHREAD_MUTEX_INITIALIZER};
    crypto_hash_sha256(made->token_hash, (const uint8_t *)token, strlen(token));
    if ((made->stop_fd = eventfd(0, EFD_CLOEXEC)) < 0)
        return fail_errno(error, "cannot start the HTTP server");
    // clang-format off
    made->daemon = MHD_start_daemon(MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0,
        NULL, NULL, on_request, made,
        MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_MEMORY,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)SILENCE_S,
        MHD_OPTION_THREAD_STACK_SIZE, (size_t)THREAD_STACK,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, made,
        MHD_OPTION_URI_LOG_CALLBACK, on_request_line, made,
        MHD_OPTION_NOTIFY_COMPLETED, on_request_end, made,
        MHD_OPTION_END);
    // clang-format on
    if (!made->daemon) {
        close_p(&made->stop_fd);
        return fail_errno(error, "cannot start the HTTP server");
    }
    *server = TAKE(made);
    return 0;
}

unsigned server_drain(struct server *server)
{
    server->draining = true;
    return server->calls;
}

void server_stop(struct server *server)
{
    if (!server)
        return;
    eventfd_write(server->stop_fd, 1);
    for (int64_t deadline = clock_after_ms(LAST_ANSWERS_MS); server->calls > 0 && clock_now() < deadline;)
        poll(NULL, 0, 10);
    MHD_stop_daemon(server->daemon);
    close(server->stop_fd);
    free(server);
}
