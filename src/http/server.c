/* Each request's way from its headers to its route. */
#include "http/server.h"

#include "base/clock.h"
#include "base/pem.h"
#include "base/text.h"
#include "base/thread.h"
#include "http/acceptor.h"
#include "http/answer.h"
#include "http/gate.h"
#include "http/line.h"

#include <malloc.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/param.h>

enum {
    /* Bounds the headers. Each open connection takes this much, which is why it is no larger. */
    CONNECTION_MEMORY = 24 << 10,
    LAST_ANSWERS_MS = 2000,
    LINGER_MS = 2000, /* for kept connections to be told to go elsewhere, and not be cut in mid-request */
};

struct server {
    struct MHD_Daemon *daemon;
    sandpool_pool *pool;
    struct server_options options;
    struct gate gate;
    struct pem_file certificate; /* its own alone, without those that signed it */
    int stop_fd;
    atomic_bool draining;
    int64_t linger_until;
    atomic_bool has_served; /* since it was last tended */
    struct loop loop;
    struct exchanges exchanges;
    struct clients clients;
    struct line line;
    struct shortages shortages;
    struct acceptor acceptor;
    pthread_t accepting;
};

static int serve_call(struct server *server, struct call *call, sandpool_error **error)
{
    bool has_body = line_resume(call);
    call_find_route(call, server->options.routes);
    const struct route *route = call->route;
    int is_unknown = gate_admit(&server->gate, call, error);
    TRY(is_unknown);
    /* A caller with no token gets no share of anything, and its connection gives way to others. */
    bool is_public = route && route->access == ACCESS_PUBLIC;
    bool is_working = route && (route->starts_work || route->may_wait);
    /* Those whose token only another daemon can check count as one more tenant. */
    static const struct tenant strangers = {.name = "(unchecked)"};
    call->tenant = is_unknown ? &strangers : call->tenant;
    if (!is_public && (!is_unknown || pool_has_peers(server->pool)))
        TRY(clients_claim(&server->clients, call->head->claim, is_working ? CLAIM_WORK : CLAIM_BRIEF, call->tenant,
                          is_unknown ? MAX(call->config->tenant_count, 2) : call->config->tenant_count, error));
    if (!route && call->allowed.size)
        return call_refuse(call, MHD_HTTP_METHOD_NOT_ALLOWED, "method_not_allowed",
                           "this route takes only the methods in the Allow header", error);
    if (!route || !*call->head->target || strstr(call->head->target, "%00"))
        return fail_named(error, SANDPOOL_E_NOT_FOUND, "route_not_found", "there is no such route");
    TRY(server->options.forward(call, error));
    if (call->answered)
        return 0;
    if (is_unknown)
        return fail_named(error, SANDPOOL_E_NOT_FOUND, "session_not_found", "it has ended, or never was");
    if (call->draining && route->starts_work)
        return fail_named(error, SANDPOOL_E_ENGINE, "shutting_down", "the daemon is shutting down");
    if (is_public)
        exchange_tolerate_body(call->exchange);
    TRY(route->reads_body || is_public || has_body ? 0 : call_read_json(call, error));
    return route->serve(call, error);
}

static void serve(void *context, struct exchange *exchange)
{
    struct server *server = context;
    AUTO(sandpool_error_free_p) sandpool_error *failure = NULL;
    struct call call = {server->pool,
                        exchange,
                        exchange_head(exchange),
                        server->stop_fd,
                        .cancel_fd = -1,
                        .draining = server->draining,
                        .clients = &server->clients,
                        .line = &server->line,
                        .fronts = server->options.fronts,
                        .config = pool_hold_config(server->pool),
                        .certificate = server->certificate.path};
    bool has_failed = serve_call(server, &call, &failure) < 0;
    line_leave(&call);
    body_free(&call.body);
    if (has_failed && !call.answered)
        answer_error(&call, failure);
    if (has_failed && error_is_shortage(failure))
        shortages_report(&server->shortages, failure);
    buffer_free(&call.allowed);
    close_p(&call.cancel_fd);
    config_release(call.config);
    server->has_served = true;
}

static int keep_certificate(struct server *server, const char *chain, sandpool_error **error)
{
    static const char last_line[] = "-----END CERTIFICATE-----";
    const char *end = strstr(chain, last_line);
    return end ? pem_file_make(&server->certificate, chain, (size_t)(end - chain) + strlen(last_line), error) : 0;
}

static void server_free(struct server *server)
{
    if (server->loop.daemon)
        loop_stop(&server->loop);
    if (server->daemon)
        MHD_stop_daemon(server->daemon);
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
        .options = options,
        .exchanges = {&made->loop, &made->clients, serve, .context = made},
        .clients = {PTHREAD_MUTEX_INITIALIZER, options.capacity},
        .line.lock = PTHREAD_MUTEX_INITIALIZER,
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
    made->daemon = MHD_start_daemon(MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | MHD_ALLOW_UPGRADE |
        MHD_USE_NO_LISTEN_SOCKET | (tls ? MHD_USE_TLS : 0), 0, NULL, NULL, exchanges_on_request, &made->exchanges,
        MHD_OPTION_ARRAY, tls_options,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)INT_MAX, /* the acceptor keeps count */
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_MEMORY,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)SILENCE_S,
        MHD_OPTION_NOTIFY_CONNECTION, clients_on_connection, &made->clients,
        MHD_OPTION_URI_LOG_CALLBACK, clients_on_request_line, NULL,
        MHD_OPTION_NOTIFY_COMPLETED, exchanges_on_end, &made->exchanges,
        MHD_OPTION_END);
    // clang-format on
    if (!made->daemon)
        return tls ? fail(
                         error, SANDPOOL_E_INVALID,
                         "cannot start TLS; server.tls needs a PEM certificate and its own PEM key, with no passphrase")
                   : fail_errno(error, "cannot start the HTTP server");
    TRY(loop_start(&made->loop, made->daemon, options.capacity.requests + 1, error));
    made->acceptor = (struct acceptor){options.listener, made->stop_fd, &made->loop, &made->clients, &made->shortages};
    if (!thread_start(acceptor_run, &made->acceptor, &made->accepting))
        return fail(error, SANDPOOL_E_SYSTEM, "cannot start the HTTP server's thread");
    *server = TAKE(made);
    return 0;
}

void server_tend(struct server *server)
{
    clients_tend(&server->clients);
    line_expire(&server->line, false);
    exchanges_tend(&server->exchanges);
    /* By itself, free() gives back only the end of a heap, which one small piece can pin. */
    if (atomic_exchange(&server->has_served, false))
        malloc_trim(0);
}

bool server_drain(struct server *server)
{
    if (!atomic_exchange(&server->draining, true) && pool_has_peers(server->pool))
        server->linger_until = clock_after_ms(LINGER_MS);
    return server->exchanges.count > server->exchanges.endless || clock_now() < server->linger_until;
}

void server_stop(struct server *server)
{
    if (!server)
        return;
    eventfd_write(server->stop_fd, 1);
    pthread_join(server->accepting, NULL);
    line_expire(&server->line, true);
    exchanges_hang_up(&server->exchanges, false);
    for (int64_t deadline = clock_after_ms(LAST_ANSWERS_MS); server->exchanges.count > 0 && clock_now() < deadline;)
        poll(NULL, 0, 10);
    for (exchanges_hang_up(&server->exchanges, true); server->exchanges.count > 0; poll(NULL, 0, 10))
        exchanges_hang_up(&server->exchanges, true);
    server_free(server);
}
