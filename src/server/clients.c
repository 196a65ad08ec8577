#include "server/clients.h"

#include "base/clock.h"
#include "base/lock.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/param.h>

/* For a request's headers to arrive before their connection counts as one that only sits there. */
enum { GRACE_MS = 1000 };

/* No more than a connection takes anyway. */
enum { TINY_BODY = 64 << 10 };

struct client *client_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static bool only_sits(const struct client *client)
{
    return !client->claim.is_taken && clock_now() - client->idle_since > GRACE_MS * 1000 &&
           poll(&(struct pollfd){.fd = client->socket, .events = POLLIN}, 1, 0) == 0;
}

bool clients_make_room(struct clients *clients)
{
    if (clients->count < clients->capacity.connections)
        return true;
    HOLD(&clients->lock);
    struct client *oldest = NULL;
    for (struct client *client = clients->first; client; client = client->next)
        if (!client->is_dismissed && (!oldest || client->idle_since < oldest->idle_since) && only_sits(client))
            oldest = client;
    if (oldest) {
        oldest->is_dismissed = true;
        shutdown(oldest->socket, SHUT_RDWR);
    }
    return false;
}

bool clients_expect(struct clients *clients, int socket, int copy)
{
    struct client *client = malloc(sizeof *client);
    if (!client)
        return false;
    HOLD(&clients->lock);
    *client = (struct client){clients->first, copy, clock_after_ms(REQUEST_MS), .handed_socket = socket,
                              .idle_since = clock_now()};
    clients->first = client;
    clients->count++;
    return true;
}

static void remove_client(struct clients *clients, struct client **link)
{
    AUTO(free_p) struct client *client = *link;
    *link = client->next;
    close_p(&client->socket);
    buffer_free(&client->target);
    clients->count--;
}

void clients_on_connection(void *context, struct MHD_Connection *connection, void **own,
                           enum MHD_ConnectionNotificationCode event)
{
    struct clients *clients = context;
    bool is_new = event == MHD_CONNECTION_NOTIFY_STARTED;
    int socket = is_new ? MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd : -1;
    HOLD(&clients->lock);
    struct client **link = &clients->first;
    while (*link && (is_new ? (*link)->handed_socket != socket : *link != *own))
        link = &(*link)->next;
    if (*link && is_new) {
        (*link)->handed_socket = -1;
        *own = *link;
    } else if (*link) {
        remove_client(clients, link);
    }
}

void clients_tend(struct clients *clients)
{
    HOLD(&clients->lock);
    for (struct client **link = &clients->first; *link;) {
        int64_t deadline = (*link)->deadline;
        bool is_late = deadline && clock_now() > deadline;
        if (is_late)
            shutdown((*link)->socket, SHUT_RDWR);
        /* With no memory for a connection, libmicrohttpd drops it and does not tell us. */
        if (is_late && (*link)->handed_socket >= 0)
            remove_client(clients, link);
        else
            link = &(*link)->next;
    }
}

void clients_free(struct clients *clients)
{
    while (clients->first)
        remove_client(clients, &clients->first);
}

void *clients_on_request_line(void *context, const char *url, struct MHD_Connection *connection)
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

bool clients_are_crowded(const struct clients *clients)
{
    return clients->count > clients->capacity.working;
}

int clients_claim(struct clients *clients, struct client *own, struct claim claim, size_t tenant_count,
                  sandpool_error **error)
{
    const struct capacity *capacity = &clients->capacity;
    int64_t share = MAX(capacity->working / (int64_t)MAX(tenant_count, 1), 1);
    int64_t working = 0;
    int64_t tenants_own = 0;
    HOLD(&clients->lock);
    for (const struct client *client = clients->first; client; client = client->next) {
        working += client->claim.is_working;
        tenants_own += claim.tenant && tenant_equal(client->claim.tenant, claim.tenant);
    }
    if (claim.is_working && working >= capacity->working)
        return fail_shortage(error, SANDPOOL_E_BUSY,
                             "%" PRId64 " requests are under way, which is all that %s allows; try again shortly%s",
                             working, capacity->connections_bound ? capacity->connections_bound : "one daemon",
                             capacity->connections_bound ? ", or raise that" : "");
    if (tenants_own >= share)
        return fail(error, SANDPOOL_E_BUSY,
                    "tenant '%s' has %" PRId64 " requests under way, which is its share; try again shortly",
                    claim.tenant->name, tenants_own);
    own->claim = claim;
    own->claim.is_taken = true;
    return 0;
}

int clients_hold_body(struct clients *clients, struct client *own, size_t more_bytes, size_t tenant_count,
                      sandpool_error **error)
{
    int64_t share = clients->capacity.body_bytes / (own->claim.tenant ? (int64_t)MAX(tenant_count, 1) : 1);
    HOLD(&clients->lock);
    int64_t others = 0;
    for (const struct client *client = clients->first; client; client = client->next)
        others += client != own && tenant_equal(client->claim.tenant, own->claim.tenant) ? client->claim.body_bytes : 0;
    own->claim.body_bytes += (int64_t)more_bytes;
    /* One that is alone always fits, or it could never be served. */
    if (others == 0 || own->claim.body_bytes <= TINY_BODY || own->claim.body_bytes + others <= share)
        return 0;
    own->claim.body_bytes = 0;
    return fail_shortage(error, SANDPOOL_E_BUSY,
                         "the bodies of the requests under way take all the %" PRId64
                         " MiB that the daemon's memory allows them; try again shortly, or give it more",
                         share >> 20);
}

void clients_drop_claim(struct clients *clients, struct client *own)
{
    HOLD(&clients->lock);
    own->claim = (struct claim){0};
    own->idle_since = clock_now();
}
