/* Connections, and each request's way from its headers to its route. */
#include "server/server.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/text.h"
#include "base/units.h"
#include "mcp/mcp.h"
#include "pool/transfers.h"
#include "run/trail.h"
#include "server/gate.h"
#include "server/peers.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/param.h>

enum {
    MAX_CONNECTIONS = 512,
    CROWDED = MAX_CONNECTIONS - 64,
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
    struct buffer target;     /* of the present request */
    /* Under the server's lock. */
    bool is_dismissed;
    const struct tenant *tenant; /* while a request of one is being served */
};

struct server {
    struct MHD_Daemon *daemon;
    sandpool_pool *pool;
    struct gate gate;
    struct mcp mcp;
    struct pem_file certificate; /* its own alone, without those that signed it */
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

/* So that connections which only sit there cannot shut others out, the oldest of them gives way to a new one. */
static void make_room(struct server *server)
{
    struct client *oldest = NULL;
    int count = 0;
    for (struct client *client = server->clients; client; client = client->next) {
        count += !client->is_dismissed;
        if (!client->is_dismissed && client->deadline && !client->tenant)
            oldest = client;
    }
    if (count >= CROWDED && oldest) {
        oldest->is_dismissed = true;
        shutdown(oldest->socket, SHUT_RDWR);
    }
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
        make_room(server);
        client->next = server->clients;
        *own = server->clients = client;
    } else {
        struct client **link = &server->clients;
        while (*link != client)
            link = &(*link)->next;
        *link = client->next;
        close_p(&client->socket);
        buffer_free(&client->target);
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
        buffer_free(&client->target);
        buffer_append_text(&client->target, url ? url : "");
    }
    return NULL;
}

/* NULL gives the place back. */
static int take_place(struct server *server, struct client *own, const struct tenant *tenant, sandpool_error **error)
{
    size_t share = tenant ? MAX(CROWDED / MAX(pool_config(server->pool)->tenant_count, 1), 1) : 0;
    HOLD(&server->lock);
    size_t taken = 0;
    for (const struct client *client = server->clients; tenant && client; client = client->next)
        taken += tenant_equal(client->tenant, tenant);
    if (tenant && taken >= share)
        return fail(error, SANDPOOL_E_BUSY,
                    "tenant '%s' has %zu requests under way, which is its share; try again shortly", tenant->name,
                    taken);
    own->tenant = tenant;
    return 0;
}

static int check_size(const struct call *call, uint64_t size, sandpool_error **error)
{
    int64_t limit = call->lease.sandbox ? call->lease.sandbox->profile->limits.workspace : BODY_MAX_BYTES;
    if (size > (uint64_t)limit)
        return fail(error, SANDPOOL_E_LIMIT, "the body is larger than %s, which is the %s", show_size(limit).text,
                    call->lease.sandbox ? "size of the workspace" : "limit; put large files in a session");
    return 0;
}

static int begin_call(struct server *server, struct call *call, const char *method, const char *url,
                      sandpool_error **error)
{
    TRY(route_find(call, method, url, error));
    TRY(gate_admit(&server->gate, call, error));
    TRY(take_place(server, client_of(call->connection), call->tenant, error));
    if (!call->route && call->allowed.size)
        return call_refuse(call, MHD_HTTP_METHOD_NOT_ALLOWED, "this route takes only the methods in the Allow header",
                           error);
    if (!call->route || !*call->target || strstr(call->target, "%00"))
        return fail(error, SANDPOOL_E_NOT_FOUND, "there is no such route");
    TRY(peers_pass_on(call, error));
    if (call->relay)
        return 0;
    if (call->draining && call->route->starts_work)
        return fail(error, SANDPOOL_E_ENGINE, "the daemon is shutting down");
    if (call->route->begin_upload)
        TRY(call->route->begin_upload(call, error));
    return check_size(call, call_announced_size(call), error);
}

/* No answer can be sent in the middle of a body, so one that is past its limit ends the connection. */
static bool take_piece(struct call *call, const char *bytes, size_t size)
{
    /* The other daemon knows the limit. Once it has refused, the rest is dropped, up to the usual one. */
    if (call->relay && relay_feed(call->relay, bytes, size))
        return true;
    call->received += size;
    if (check_size(call, call->received, NULL) < 0)
        return false;
    if (!call->failure && call->form)
        form_feed(call, bytes, size);
    else if (!call->failure && call->lease.sandbox)
        upload_write(call->lease.sandbox, bytes, size, &call->failure);
    else if (!call->failure && !call->relay)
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
        *call = (struct call){server->pool,
                              connection,
                              client->socket,
                              .stop_fd = server->stop_fd,
                              .draining = server->draining,
                              .mcp = &server->mcp,
                              .target = buffer_text(&client->target),
                              .certificate = server->certificate.path};
        /* Refusing at once closes the connection, and a client that is still sending would see only that. */
        if (begin_call(server, call, method, url, &call->failure) == 0 || call_announced_size(call) <= SMALL_BODY) {
            client->deadline = clock_after_ms(REQUEST_MS);
            return MHD_YES;
        }
    } else if (*piece_size > 0) {
        bool taken = take_piece(call, piece, *piece_size);
        client->deadline =
            clock_now() + MIN(left + (int64_t)*piece_size * 1000 / SLOWEST_BYTES_PER_MS, REQUEST_MS * 1000);
        *piece_size = 0;
        return taken ? MHD_YES : MHD_NO;
    } else if (call->relay) {
        relay_answer(call, &call->failure);
    } else if (!call->failure) {
        call->route->serve(call, &call->failure);
        if (call->route->is_recorded)
            trail_session(call->pool, (struct session_event){call->tenant, call->session, call->route->method,
                                                             call->route->pattern, call->path, call->failure});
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
    if (call->form)
        form_free(call);
    else if (call->lease.sandbox)
        upload_abandon(call->lease.sandbox);
    lease_release(&call->lease);
    relay_free(call->relay);
    body_free(&call->body);
    sandpool_error_free(call->failure);
    buffer_free(&call->allowed);
    free(call->path);
    take_place(server, client_of(connection), NULL, NULL);
    client_of(connection)->deadline = clock_after_ms(SILENCE_S * 1000);
    server->calls--;
}

static int keep_certificate(struct server *server, const char *chain, sandpool_error **error)
{
    static const char last_line[] = "-----END CERTIFICATE-----";
    const char *end = strstr(chain, last_line);
    return end ? pem_file_make(&server->certificate, chain, (size_t)(end - chain) + strlen(last_line), error) : 0;
}

static void server_free(struct server *server)
{
    close_p(&server->stop_fd);
    pem_file_free(&server->certificate);
    free(server);
}

DEFINE_RELEASE(struct server, server_free)

int server_start(sandpool_pool *pool, int listener, const struct server_secrets *secrets, struct server **server,
                 sandpool_error **error)
{
    AUTO(server_free_p) struct server *made = malloc(sizeof *made);
    if (!made)
        return fail_memory(error);
    *made = (struct server){
        .pool = pool, .mcp = {pool, .lock = PTHREAD_MUTEX_INITIALIZER}, .lock = PTHREAD_MUTEX_INITIALIZER};
    gate_init(&made->gate, buffer_text(&secrets->token));
    bool tls = secrets->certificate.size > 0;
    const struct MHD_OptionItem tls_options[] = {
        {tls ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, secrets->certificate.data},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, secrets->key.data},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, (void *)"NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"},
        {MHD_OPTION_END, 0, NULL},
    };
    if ((made->stop_fd = eventfd(0, EFD_CLOEXEC)) < 0)
        return fail_errno(error, "cannot start the HTTP server");
    TRY(keep_certificate(made, buffer_text(&secrets->certificate), error));
    // clang-format off
    made->daemon = MHD_start_daemon(MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC |
        (tls ? MHD_USE_TLS : 0), 0, NULL, NULL, on_request, made,
        MHD_OPTION_ARRAY, tls_options,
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
    if (!made->daemon)
        return tls ? fail(
                         error, SANDPOOL_E_INVALID,
                         "cannot start TLS; server.tls needs a PEM certificate and its own PEM key, with no passphrase")
                   : fail_errno(error, "cannot start the HTTP server");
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
    server_free(server);
}
