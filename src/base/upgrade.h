/* A connection that leaves HTTP after one request. libcurl cannot send after a 101, so this speaks that one itself. */
#pragma once

#include "base/http.h"

#include <sys/types.h>

/* Start with a zeroed one, and give it a connection from http_connect. */
struct upgrade {
    CURL *connection;
    int fd;
    struct buffer early; /* what arrived with the reply's headers */
};

/* Uses the request up. Gives false if no HTTP reply came. After any status but 101 and 200, the body is read too. */
bool upgrade_open(struct upgrade *upgrade, struct buffer *request, int cancel_fd, struct http_reply *reply);

/* Strips a framing in place, and gives how many bytes are left at the front, or -1 once the stream has ended. */
typedef ssize_t unpack_fn(void *context, char *bytes, size_t size);

/* Neither blocks. They give a count, 0 for "not now", or -1 once the stream has ended. `unpack` may be NULL. */
ssize_t upgrade_receive(struct upgrade *upgrade, unpack_fn *unpack, void *context, char *bytes, size_t size);
ssize_t upgrade_send(struct upgrade *upgrade, const char *bytes, size_t size);

void upgrade_close(struct upgrade *upgrade);
