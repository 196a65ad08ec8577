/* The client's end of an upgraded connection: see wire/duplex.h. */
#pragma once

#include "base/upgrade.h"
#include "client/client.h"
#include "wire/duplex.h"

#include <poll.h>

/* Start with a zeroed one. */
struct duplex {
    struct upgrade upgrade;
    struct inbox heard;
    struct buffer unsent; /* write frames here */
};

int duplex_open(const struct daemon *daemon, const struct daemon_call *call, struct duplex *duplex,
                sandpool_error **error);
void duplex_close(struct duplex *duplex);

/* These two do not block. The first gives 1 with a frame, which lasts until its next call, or 0. */
int duplex_take(struct duplex *duplex, struct frame *frame, sandpool_error **error);
void duplex_send(struct duplex *duplex);

/* What to wait for, once duplex_take has given 0. */
struct pollfd duplex_poll(const struct duplex *duplex);

/* Sends what one read() gives as DATA, or END at the end. Gives false once there is no more. */
bool duplex_send_from(struct duplex *duplex, int fd);

/* The JSON of a frame, for the caller to put, or NULL. */
json_object *duplex_read_json(struct frame frame);
