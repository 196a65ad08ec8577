/* The head of a request to the proxy, which comes from the code. */
#pragma once

#include "base/address.h"
#include "base/buffer.h"

enum { HEAD_MOST_BYTES = 32 << 10 };

enum head_kind { HEAD_INCOMPLETE, HEAD_MALFORMED, HEAD_CONNECT, HEAD_PLAIN };

/* For the last two kinds, sets `wanted` and leaves in `bytes` what its server is to get. That is nothing of a CONNECT,
 * and of a plain request a head that has the server close afterwards: the next may be for another host. */
enum head_kind head_read(struct buffer *bytes, struct endpoint *wanted);

/* Not every server says that it will close, and a client that is not told sends its next request in vain. */
#define HEAD_CLOSING "Connection: close\r\n"

/* Follows the start of a plain request's reply. Start with a zeroed one. */
struct reply_start {
    size_t column;
    bool is_interim, in_headers;
};

/* Gives where in these next bytes the final status line ends, which is the place for HEAD_CLOSING, or 0. */
size_t head_follow_reply(struct reply_start *reply, const char *bytes, size_t size);
