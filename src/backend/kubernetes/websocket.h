/* Kubernetes's channels over WebSocket: each message starts with the number of its stream. This is only the framing;
 * the libcurl of the systems that we support has none. */
#pragma once

#include "base/buffer.h"

#include <stdint.h>
#include <sys/types.h>

enum { WEBSOCKET_LONGEST_HEADER = 10, WEBSOCKET_LONGEST_CONTROL = 125 };

/* Start with a zeroed one. */
struct websocket {
    struct buffer outgoing;   /* whole frames, for the caller to send */
    struct buffer last_words; /* the start of stderr */

    uint8_t header[WEBSOCKET_LONGEST_HEADER];
    size_t header_size;
    uint64_t payload_left;
    uint8_t ping[WEBSOCKET_LONGEST_CONTROL];
    size_t ping_size;
    int channel;
    bool awaits_channel, has_ended;
};

void websocket_free(struct websocket *websocket);

/* Adds a message for stdin to `outgoing`. */
void websocket_write(struct websocket *websocket, const char *bytes, size_t size);

/* An unpack_fn that keeps stdout. It answers pings in `outgoing`. */
ssize_t websocket_unpack(void *context, char *bytes, size_t size);
