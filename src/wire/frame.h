/* Frames: a type byte, a big-endian 32-bit length, and that many bytes. Both ends use this code. */
#pragma once

#include "base/buffer.h"
#include "wire/protocol.h"

#include <stdint.h>

enum {
    FRAME_HEADER = 5,
    FRAME_MAX_PAYLOAD = 1 << 20,
    FRAME_CHUNK = 64 << 10, /* how much of a body or of output one frame carries */
};

/* A received frame, which points into its inbox until that is next filled. Reading fields uses it up. */
struct frame {
    enum frame_type type;
    const char *bytes;
    size_t size;
    bool malformed; /* a field was missing or cut short; reading it gave 0 or "" */
};

/* Bytes received and not yet taken as frames. A zeroed one is empty. */
struct inbox {
    struct buffer bytes;
    size_t taken;
};

/* Room for `size` more bytes or NULL, for buffer_commit on inbox->bytes. */
char *inbox_reserve(struct inbox *inbox, size_t size);

/* 1 with a frame, 0 when more bytes are needed, -1 when the next frame claims more than the limit. */
int inbox_take(struct inbox *inbox, struct frame *frame);

uint64_t frame_number(struct frame *frame);
const char *frame_text(struct frame *frame);

/* A NULL-terminated list with `spare` more NULLs after it. Texts are copies in the same allocation,
 * which the caller frees. Gives NULL when malformed or out of memory. */
char **frame_list(struct frame *frame, size_t spare);

/* Whether every field was there, and nothing more. */
bool frame_complete(const struct frame *frame);

/* Writes a frame whose payload is bare bytes. */
void frame_write(struct buffer *out, enum frame_type type, const void *bytes, size_t size);

/* Writes a frame of fields: frame_end takes what frame_begin returned. */
size_t frame_begin(struct buffer *out, enum frame_type type);
void frame_add_number(struct buffer *out, uint64_t number);
void frame_add_numbers(struct buffer *out, const uint64_t *numbers, size_t count);
void frame_add_text(struct buffer *out, const char *text);
void frame_add_list(struct buffer *out, const char *const *texts, size_t count);
void frame_end(struct buffer *out, size_t start);
