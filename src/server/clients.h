/* The server's connections: how many there may be, for whom, and how slow. */
#pragma once

#include "base/buffer.h"
#include "config/config.h"

#include <microhttpd.h>
#include <pthread.h>

enum { MAX_CONNECTIONS = 512, REQUEST_MS = 10000 };

/* libmicrohttpd's own timeout starts again with every byte, so a client that drips needs this one. */
struct client {
    struct client *next;
    int socket;
    _Atomic int64_t deadline; /* 0 while it is the client that waits */
    struct buffer target;     /* of the present request */
    /* Under the list's lock. */
    bool is_dismissed;
    const struct tenant *tenant; /* while a request of one is being served */
};

/* Start with {PTHREAD_MUTEX_INITIALIZER}. */
struct clients {
    pthread_mutex_t lock;
    struct client *first;
};

/* For libmicrohttpd. The first one's context is a struct clients. */
void clients_on_connection(void *context, struct MHD_Connection *connection, void **own,
                           enum MHD_ConnectionNotificationCode event);
void *clients_on_request_line(void *context, const char *url, struct MHD_Connection *connection);

/* NULL if memory ran out. */
struct client *client_of(struct MHD_Connection *connection);

/* Hangs up on those past their deadline. */
void clients_tend(struct clients *clients);

/* Counts a request against its tenant's share of the connections. A NULL tenant gives the place back. */
int clients_take_place(struct clients *clients, struct client *own, const struct tenant *tenant, size_t tenant_count,
                       sandpool_error **error);
