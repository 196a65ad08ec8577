/* Telling whether bytes have changed. Not cryptographic: code that forges a collision hides only its own change. */
#pragma once

#include <stdint.h>
#include <string.h>

static inline uint64_t hash_mix(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        if (size - at >= sizeof word)
            memcpy(&word, (const char *)bytes + at, sizeof word);
        else
            memcpy(&word, (const char *)bytes + at, size - at);
        hash = (hash ^ word) * 0x9E3779B97F4A7C15U + 1;
        hash ^= hash >> 32;
    }
    return hash;
}
