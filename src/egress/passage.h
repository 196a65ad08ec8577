/* A connection through the site's own proxy, opened without blocking.
 *
 * It is always a CONNECT, even for plain HTTP. So the proxy parses nothing that the code wrote, which could ask it for
 * a second host, and the code reads none of the proxy's pages, which can repeat the credentials. */
#pragma once

#include "base/buffer.h"
#include "config/config.h"
#include "egress/resolve.h"

#include <poll.h>

enum passage_state {
    PASSAGE_UNDER_WAY,
    PASSAGE_OPEN,
    PASSAGE_DECLINED, /* another address of the same host may fare better */
    PASSAGE_FAILED,
};

enum passage_stage { PASSAGE_UNUSED, PASSAGE_RESOLVING, PASSAGE_DIALLING, PASSAGE_ASKING };

/* Start with a zeroed one. */
struct passage {
    enum passage_stage stage;
    int awaited;
    int64_t deadline;
    uint16_t proxy_port;
    struct resolution proxy_addresses;
    size_t next_address, heard;
    struct buffer request, reply;
    char trouble[160]; /* once it is declined or has failed, this completes "HOST:PORT ..." */
};

/* `host` is an address, or a name for which is_host_name holds. Gives PASSAGE_UNDER_WAY or PASSAGE_FAILED. */
enum passage_state passage_begin(struct passage *passage, const struct upstream_proxy *proxy, const char *host,
                                 uint16_t port);

/* While it is under way: what to wait for. passage_advance is told if that came, and is called about every second. */
struct pollfd passage_poll(const struct passage *passage);
enum passage_state passage_advance(struct passage *passage, bool is_ready);

/* Hands over an open one's socket, from which nothing of the host's has been read, and closes the rest. */
int passage_take_socket(struct passage *passage);

/* Keeps only `trouble`. */
void passage_close(struct passage *passage);
