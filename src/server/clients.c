#include "server/clients.h"

#include "base/clock.h"
#include "base/lock.h"

#include <fcntl.h>
#include <sys/param.h>

enum { CROWDED = MAX_CONNECTIONS - 64 };

struct client *client_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

/* So that connections which only sit there cannot shut others out, the oldest of them gives way to a new one. */
static void make_room(struct clients *clients)
{
    struct client *oldest = NULL;
    int count = 0;
    for (struct client *client = clients->first; client; client = client->next) {
        count += !client->is_dismissed;
        if (!client->is_dismissed && client->deadline && !client->tenant)
            oldest = client;
    }
    if (count >= CROWDED && oldest) {
        oldest->is_dismissed = true;
        shutdown(oldest->socket, SHUT_RDWR);
    }
}

void clients_on_connection(void *context, struct MHD_Connection *connection, void **own,
                           enum MHD_ConnectionNotificationCode event)
{
    struct clients *clients = context;
    struct client *client = event == MHD_CONNECTION_NOTIFY_STARTED ? calloc(1, sizeof *client) : *own;
    if (!client)
        return;
    pthread_mutex_lock(&clients->lock);
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        /* A copy, since libmicrohttpd may close its own before it tells us, and the number be used again. */
        client->socket = fcntl(MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
                               F_DUPFD_CLOEXEC, 0);
        client->deadline = clock_after_ms(REQUEST_MS);
        make_room(clients);
        client->next = clients->first;
        *own = clients->first = client;
    } else {
        struct client **link = &clients->first;
        while (*link != client)
            link = &(*link)->next;
        *link = client->next;
        close_p(&client->socket);
        buffer_free(&client->target);
        free(client);
    }
    pthread_mutex_unlock(&clients->lock);
}

void clients_tend(struct clients *clients)
{
    pthread_mutex_lock(&clients->lock);
    for (struct client *client = clients->first; client; client = client->next) {
        int64_t deadline = client->deadline;
        if (deadline && clock_now() > deadline)
            shutdown(client->socket, SHUT_RDWR);
    }
    pthread_mutex_unlock(&clients->lock);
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

int clients_take_place(struct clients *clients, struct client *own, const struct tenant *tenant, size_t tenant_count,
                       sandpool_error **error)
{
    size_t share = MAX(CROWDED / MAX(tenant_count, 1), 1);
    HOLD(&clients->lock);
    size_t taken = 0;
    for (const struct client *client = clients->first; tenant && client; client = client->next)
        taken += tenant_equal(client->tenant, tenant);
    if (tenant && taken >= share)
        return fail(error, SANDPOOL_E_BUSY,
                    "tenant '%s' has %zu requests under way, which is its share; try again shortly", tenant->name,
                    taken);
    own->tenant = tenant;
    return 0;
}
