/* SHA-256, in hex. */
#pragma once

#include <sodium.h>

struct digest {
    char text[2 * crypto_hash_sha256_BYTES + 1];
};

static inline struct digest digest_of_bytes(const uint8_t bytes[crypto_hash_sha256_BYTES])
{
    struct digest digest;
    sodium_bin2hex(digest.text, sizeof digest.text, bytes, crypto_hash_sha256_BYTES);
    return digest;
}

static inline struct digest digest_finish(crypto_hash_sha256_state *state)
{
    uint8_t bytes[crypto_hash_sha256_BYTES];
    crypto_hash_sha256_final(state, bytes);
    return digest_of_bytes(bytes);
}

static inline struct digest digest_of(const void *bytes, size_t size)
{
    uint8_t hash[crypto_hash_sha256_BYTES];
    crypto_hash_sha256(hash, bytes, size);
    return digest_of_bytes(hash);
}
