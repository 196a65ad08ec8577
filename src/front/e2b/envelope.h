/* The Connect protocol's framing of a stream: a byte of flags, a big-endian length of 4 bytes, and that much JSON. */
#pragma once

#include "http/body.h"

#define ENVELOPE_TYPE "application/connect+json"

enum { ENVELOPE_HEADER = 5, ENVELOPE_LARGEST = 8 << 20, ENVELOPE_IS_LAST = 2 };

/* Start with a zeroed one. */
struct envelope_reader {
    uint8_t header[ENVELOPE_HEADER];
    size_t header_size, left;
    struct json_body message;
    bool has_message;
};

/* Takes bytes up to the end of a message, and moves `bytes` and `size` past them. Gives 1 once `message` is whole, and
 * it lasts until the next call. */
int envelope_feed(struct envelope_reader *reader, const char **bytes, size_t *size, sandpool_error **error);

/* Fails for a stream that stops in the middle of a message. */
int envelope_end(const struct envelope_reader *reader, sandpool_error **error);
void envelope_reader_free(struct envelope_reader *reader);

/* Appends a message, which is the object whose members `put` writes. */
void envelope_write(struct buffer *out, uint8_t flags, void (*put)(struct json_writer *json, const void *context),
                    const void *context);
