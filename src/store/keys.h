/* The keys of store.key_file. The first encrypts what is written, and any of them opens what is read. */
#pragma once

#include "base/error.h"

#include <sodium.h>

enum { KEY_ID_BYTES = 8, MOST_KEYS = 8 };

struct store_key {
    uint8_t id[KEY_ID_BYTES];
    uint8_t for_manifests[crypto_aead_xchacha20poly1305_ietf_KEYBYTES];
    uint8_t for_checkpoints[crypto_secretstream_xchacha20poly1305_KEYBYTES];
};

/* A zeroed one encrypts nothing, and opens only what is not encrypted. */
struct store_keys {
    struct store_key items[MOST_KEYS];
    size_t count;
    bool encrypts, refuses_plain;
};

/* `path` may be NULL. */
int keys_load(const char *path, struct store_keys *keys, sandpool_error **error);
void keys_free(struct store_keys *keys);

/* For an object with that key's id, or with NULL a plain one, whose key is then NULL too. */
int keys_choose(const struct store_keys *keys, const uint8_t *id, const struct store_key **key, sandpool_error **error);
