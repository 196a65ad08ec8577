/* Each request's way from its headers to its route. */
#include "server/server.h"

#include "base/clock.h"
#include "base/pem.h"
#include "base/text.h"
#include "base/thread.h"
#include "base/units.h"
#include "mcp/mcp.h"
#include "pool/transfers.h"
#include "run/trail.h"
#include "server/acceptor.h"
#include "server/gate.h"
#include "server/routing.h"

#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/param.h>

enum {
    CONNECTION_MEMORY = 128 << 10, /* bounds the headers, and sets the size of a body's pieces */
    THREAD_STACK = 1 << 20,
    SILENCE_S = 60,            /* between requests, or from a client that does not read its answer */
    SLOWEST_BYTES_PER_MS = 16, /* a body earns more time than REQUEST_MS at this rate */
    LAST_ANSWERS_MS = 2000,
    LINGER_MS = 2000, /* for kept connections to be told to go elsewhere, and not be cut in mid-request */
};

struct server {
    struct MHD_Daemon *daemon;
    sandpool_pool *pool;
    struct gate gate;
    struct mcp mcp;
    struct pem_file certificate; /* its own alone, without those that signed it */
    int stop_fd;
    atomic_bool draining;
    int64_t linger_until;
    atomic_uint calls;
    atomic_bool has_served; /* since it was last tended */
    struct clients clients;
    struct shortages shortages;
    struct acceptor acceptor;
    pthread_t accepting;
};

static int check_size(const struct call *call, uint64_t size, sandpool_error **error)
{
    int64_t limit = call->lease.sandbox ? call->lease.sandbox->profile->limits.workspace : BODY_MAX_BYTES;
    if (size > (uint64_t)limit)
        return fail(error, SANDPOOL_E_LIMIT, "the body is larger than %s, which is the %s", show_size(limit).text,
                    call->lease.sandbox ? "size of the workspace" : "limit; put large files in a session");
    return 0;
}

static bool is_public(const struct call *call)
{
    return call->route && call->route->access == ACCESS_PUBLIC;
}

static int begin_call(struct server *server, struct call *call, const char *method, const char *url,
                      sandpool_error **error)
{
    TRY(route_find(call, method, url, error));
    TRY(gate_admit(&server->gate, call, error));
    /* A caller with no token gets no share of anything, and its connection gives way to others. */
    if (!is_public(call))
        TRY(clients_claim(&server->clients, client_of(call->connection),
                          (struct claim){.is_working = call->route && call->route->starts_work, .tenant = call->tenant},
                          call->config->tenant_count, error));
    if (!call->route && call->allowed.size)
        return call_refuse(call, MHD_HTTP_METHOD_NOT_ALLOWED, "this route takes only the methods in the Allow header",
                           error);
    if (!call->route || !*call->target || strstr(call->target, "%00"))
        return fail(error, SANDPOOL_E_NOT_FOUND, "there is no such route");
    TRY(routing_pass_on(call, error));
    if (call->relay)
        return 0;
    if (call->draining && call->route->starts_work)
        return fail(error, SANDPOOL_E_ENGINE, "the daemon is shutting down");
    if (call->route->begin_upload)
        TRY(call->route->begin_upload(call, error));
    return check_size(call, call_announced_size(call), error);
}

static void keep_piece(struct call *call, const char *bytes, size_t size)
{
    if (clients_hold_body(call->clients, client_of(call->connection), size, call->config->tenant_count,
                          &call->failure) == 0)
        body_feed(&call->body, bytes, size, &call->failure);
    else
        body_free(&call->body);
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
    else if (!call->failure && !call->relay && !is_public(call))
        keep_piece(call, bytes, size);
    return true;
}

static void finish_call(struct call *call)
{
    if (call->relay) {
        relay_answer(call, &call->failure);
    } else if (!call->failure) {
        call->route->serve(call, &call->failure);
        if (call->route->is_recorded && !call->relay)
            trail_session(call->pool, (struct session_event){call->tenant, call->session, call->route->method,
                                                             call->route->pattern, call->path, call->failure});
    }
    if (call->failure)
        answer_error(call, call->failure);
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
                              .clients = &server->clients,
                              .mcp = &server->mcp,
                              .config = pool_hold_config(server->pool),
                              .target = buffer_text(&client->target),
                              .certificate = server->certificate.path};
        /* Refusing at once closes the connection, and a client that is still sending would see only that. */
        bool begun = begin_call(server, call, method, url, &call->failure) == 0;
        if (call_announced_size(call) <= SMALL_BODY || (begun && (!call->relay || relay_is_welcome(call->relay)))) {
            client->deadline = clock_after_ms(REQUEST_MS);
            return MHD_YES;
        }
    } else if (*piece_size > 0) {
        bool taken = take_piece(call, piece, *piece_size);
        client->deadline =
            clock_now() + MIN(left + (int64_t)*piece_size * 1000 / SLOWEST_BYTES_PER_MS, REQUEST_MS * 1000);
        *piece_size = 0;
        return taken ? MHD_YES : MHD_NO;
    }
    finish_call(call);
    if (call->failure && error_is_shortage(call->failure))
        shortages_report(&server->shortages, call->failure);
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
    clients_drop_claim(&server->clients, client_of(connection));
    client_of(connection)->deadline = clock_after_ms(SILENCE_S * 1000);
    config_release(call->config);
    server->has_served = true;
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
    if (server->daemon)
        MHD_stop_daemon(server->daemon);
    clients_free(&server->clients);
    close_p(&server->stop_fd);
    pem_file_free(&server->certificate);
    free(server);
}

DEFINE_RELEASE(struct server, server_free)

int server_start(sandpool_pool *pool, struct server_options options, struct server **server, sandpool_error **error)
{
    const struct server_secrets *secrets = options.secrets;
    AUTO(server_free_p) struct server *made = malloc(sizeof *made);
    if (!made)
        return fail_memory(error);
    *made = (struct server){
        .pool = pool,
        .mcp = {pool, .lock = PTHREAD_MUTEX_INITIALIZER},
        .clients = {PTHREAD_MUTEX_INITIALIZER, options.capacity},
        .shortages.watch = {-1, options.report},
    };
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
        MHD_USE_NO_LISTEN_SOCKET | (tls ? MHD_USE_TLS : 0), 0, NULL, NULL, on_request, made,
        MHD_OPTION_ARRAY, tls_options,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)INT_MAX, /* the acceptor keeps count */
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_MEMORY,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)SILENCE_S,
        MHD_OPTION_THREAD_STACK_SIZE, (size_t)THREAD_STACK,
        MHD_OPTION_NOTIFY_CONNECTION, clients_on_connection, &made->clients,
        MHD_OPTION_URI_LOG_CALLBACK, clients_on_request_line, NULL,
        MHD_OPTION_NOTIFY_COMPLETED, on_request_end, made,
        MHD_OPTION_END);
    // clang-format on
    if (!made->daemon)
        return tls ? fail(
                         error, SANDPOOL_E_INVALID,
                         "cannot start TLS; server.tls needs a PEM certificate and its own PEM key, with no passphrase")
                   : fail_errno(error, "cannot start the HTTP server");
    made->acceptor = (struct acceptor){options.listener, made->stop_fd, made->daemon, &made->clients, &made->shortages};
    if (!thread_start(acceptor_run, &made->acceptor, &made->accepting))
        return fail(error, SANDPOOL_E_SYSTEM, "cannot start the HTTP server's thread");
    *server = TAKE(made);
    return 0;
}

void server_tend(struct server *server)
{
    clients_tend(&server->clients);
    /* By itself, free() gives back only the end of a heap, which one small piece can pin. */
    if (atomic_exchange(&server->has_served, false))
        malloc_trim(0);
}

bool server_drain(struct server *server)
{
    if (!atomic_exchange(&server->draining, true) && pool_has_peers(server->pool))
        server->linger_until = clock_after_ms(LINGER_MS);
    return server->calls > 0 || clock_now() < server->linger_until;
}

void server_stop(struct server *server)
{
    if (!server)
        return;
    eventfd_write(server->stop_fd, 1);
    pthread_join(server->accepting, NULL);
    for (int64_t deadline = clock_after_ms(LAST_ANSWERS_MS); server->calls > 0 && clock_now() < deadline;)
        poll(NULL, 0, 10);
    server_free(server);
}
