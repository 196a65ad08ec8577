/* The server's connections: how many there may be, for whom, and how slow. */
#pragma once

#include "base/buffer.h"
#include "config/config.h"
#include "server/capacity.h"

#include <microhttpd.h>
#include <pthread.h>

enum { REQUEST_MS = 10000 };

/* What a request that has been let in takes. */
struct claim {
    bool is_taken;
    bool is_working;
    const struct tenant *tenant;
    int64_t body_bytes;
};

struct client {
    struct client *next;
    int socket; /* a copy, since libmicrohttpd may close its own before it tells us, and the number be used again */
    /* libmicrohttpd's own timeout starts again with every byte, so a client that drips needs this one. */
    _Atomic int64_t deadline; /* 0 while it is the client that waits */
    struct buffer target;     /* of the present request */
    /* Under the list's lock. */
    int handed_socket; /* libmicrohttpd's own, until that has taken the connection up; then -1 */
    int64_t idle_since;
    bool is_dismissed;
    struct claim claim;
};

/* Start with {PTHREAD_MUTEX_INITIALIZER, capacity}. */
struct clients {
    pthread_mutex_t lock;
    struct capacity capacity;
    struct client *first;
    _Atomic int64_t count;
};

/* Whether one more fits. If not, one that only sits there is told to go, so that it cannot shut others out. */
bool clients_make_room(struct clients *clients);

/* Announces a socket that is about to be handed to libmicrohttpd. Takes `copy` over, unless memory has run out. */
bool clients_expect(struct clients *clients, int socket, int copy);

/* For libmicrohttpd. The first one's context is a struct clients. */
void clients_on_connection(void *context, struct MHD_Connection *connection, void **own,
                           enum MHD_ConnectionNotificationCode event);
void *clients_on_request_line(void *context, const char *url, struct MHD_Connection *connection);

/* NULL for one that was given up before libmicrohttpd took it. */
struct client *client_of(struct MHD_Connection *connection);

/* Hangs up on those past their deadline. */
void clients_tend(struct clients *clients);

/* Once libmicrohttpd has stopped. */
void clients_free(struct clients *clients);

/* Whether connections are so scarce that none should be kept for a next request. */
bool clients_are_crowded(const struct clients *clients);

/* These count a request against the daemon's capacity and its tenant's share of that, or give SANDPOOL_E_BUSY. */
int clients_claim(struct clients *clients, struct client *own, struct claim claim, size_t tenant_count,
                  sandpool_error **error);
int clients_hold_body(struct clients *clients, struct client *own, size_t more_bytes, size_t tenant_count,
                      sandpool_error **error);

void clients_drop_claim(struct clients *clients, struct client *own);
