/* The host's end of one block's proxy: it reads each request, judges it, records it, and only then dials.
 * Nothing here blocks, and it serves one thread. */
#pragma once

#include "config/config.h"
#include "wire/tunnel.h"

struct egress_event {
    uint64_t connection; /* the same in each event of one */
    const struct endpoint *wanted;
    const char *address; /* NULL before there is one */
    bool is_end;         /* of one that was allowed; otherwise this is the verdict */
    const char *error;   /* in a verdict, it makes that a refusal */
    uint64_t bytes_sent, bytes_received;
    const struct upstream_proxy *upstream; /* NULL for a direct connection */
};

struct egress_log {
    /* Nothing is dialled after a negative result. */
    int (*record)(void *context, const struct egress_event *event);
    void *context;
};

struct egress_proxy;

/* Writes its frames to `outbox`. NULL without memory. */
struct egress_proxy *egress_open(const struct egress_list *list, struct egress_log log, struct buffer *outbox);

/* Ends every connection. */
void egress_close(struct egress_proxy *proxy);
DEFINE_RELEASE(struct egress_proxy, egress_close)

/* Takes a TUNNEL frame. False for one that the protocol does not allow. */
bool egress_receive(struct egress_proxy *proxy, struct frame frame);

/* Fills in what to wait for. egress_tend takes the same entries afterwards, and must be called about every second. */
void egress_prepare(struct egress_proxy *proxy, struct pollfd polls[TUNNELS]);
void egress_tend(struct egress_proxy *proxy, const struct pollfd polls[TUNNELS]);

/* A sentence on the first connection that was refused or failed, or "". It may hold the code's text. */
const char *egress_trouble(const struct egress_proxy *proxy);
