/* Unguessable names. */
#pragma once

#include <sodium.h>

struct id {
    char text[33];
};

static inline struct id id_random(void)
{
    uint8_t bytes[16];
    struct id id;
    randombytes_buf(bytes, sizeof bytes);
    sodium_bin2hex(id.text, sizeof id.text, bytes, sizeof bytes);
    return id;
}
