/* The server's connections and requests: how many there may be, for whom, and how slow. */
#pragma once

#include "base/buffer.h"
#include "config/config.h"
#include "http/capacity.h"

#include <microhttpd.h>
#include <pthread.h>

enum {
    REQUEST_MS = 10000,
    SILENCE_S = 60, /* between requests, or from a client that does not read its answer */
};

struct client {
    struct client *next;
    atomic_size_t holds;
    int socket; /* a copy, since libmicrohttpd closes its own while a thread may still watch it */
    /* libmicrohttpd's own timeout starts again with every byte, so a client that drips needs this one. */
    _Atomic int64_t deadline; /* 0 while it is the client that waits */
    struct buffer target;     /* of the present request */
    /* Under the list's lock. */
    int64_t idle_since;
    bool is_dismissed;
    size_t claims;
};

/* Work may keep a thread for long. A stream keeps none. */
enum claim_kind { CLAIM_NONE, CLAIM_BRIEF, CLAIM_WORK, CLAIM_STREAM };

/* What a request that has been let in takes. Start with {.client = ...}. */
struct claim {
    struct claim *next, **link;
    struct client *client;
    enum claim_kind kind;
    struct tenant_name tenant;
    int64_t body_bytes;
};

/* Start with {PTHREAD_MUTEX_INITIALIZER, capacity}. */
struct clients {
    pthread_mutex_t lock;
    struct capacity capacity;
    struct client *first;
    struct claim *requests, *streams;
    _Atomic int64_t count, stream_count;
    int arriving; /* the copy of the socket that libmicrohttpd is being handed; the new client takes it over */
};

/* Whether one more fits. If not, one that only sits there is told to go, so that it cannot shut others out. */
bool clients_make_room(struct clients *clients);

/* For libmicrohttpd. The first one's context is a struct clients. */
void clients_on_connection(void *context, struct MHD_Connection *connection, void **own,
                           enum MHD_ConnectionNotificationCode event);
void *clients_on_request_line(void *context, const char *url, struct MHD_Connection *connection);

/* NULL if there was no memory for it. */
struct client *client_of(struct MHD_Connection *connection);
struct client *client_hold(struct client *client);
void client_release(struct clients *clients, struct client *client);

/* Hangs up on those past their deadline. */
void clients_tend(struct clients *clients);

/* Whether connections are so scarce that none should be kept for a next request. */
bool clients_are_crowded(const struct clients *clients);

/* These count a request against the daemon's capacity and its tenant's share of that, or give SANDPOOL_E_BUSY. */
int clients_claim(struct clients *clients, struct claim *own, enum claim_kind kind, const struct tenant *tenant,
                  size_t tenant_count, sandpool_error **error);
int clients_hold_body(struct clients *clients, struct claim *own, size_t more_bytes, size_t tenant_count,
                      sandpool_error **error);

void clients_drop_claim(struct clients *clients, struct claim *own);
