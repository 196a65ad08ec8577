/* The HTTP server. It knows no front: each brings a table of routes. */
#pragma once

#include "http/call.h"
#include "http/capacity.h"

struct server;

struct server_secrets {
    struct buffer token;            /* the owner's; may be empty */
    struct buffer certificate, key; /* PEM; empty for no TLS */
};

/* All that these point to must outlive the server. */
struct server_options {
    int listener;
    const struct server_secrets *secrets;
    struct capacity capacity;
    sandpool_progress_fn *report; /* hears of shortages, from any thread */

    const struct route *const *routes; /* ends with NULL */
    void *fronts;                      /* for the routes' own use */
    route_fn *forward; /* comes before a route and its body, and may answer the call from another daemon */
};

int server_start(sandpool_pool *pool, struct server_options options, struct server **server, sandpool_error **error);

/* Call about once a second: it hangs up on clients that are too slow, and gives spare memory back. */
void server_tend(struct server *server);

/* From now on refuses new runs, sessions and rotations. Gives whether requests are still being served. */
bool server_drain(struct server *server);

/* Cancels every run, lets the answers go out, and hangs up. Accepts NULL. */
void server_stop(struct server *server);
