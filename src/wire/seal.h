/* Hides a warden's output where the engine keeps a copy of it. The key is the first thing that the host sends.
 * This is secrecy alone: the host trusts no byte of that stream anyway. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define SEAL_FLAG "--sealed"

enum { SEAL_KEY_BYTES = 32 };

struct seal {
    uint8_t key[SEAL_KEY_BYTES]; /* for one stream only */
    uint64_t position;
};

/* Seals or opens the stream's next bytes, in place. */
void seal_apply(struct seal *seal, char *bytes, size_t size);
