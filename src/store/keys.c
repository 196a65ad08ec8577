#include "store/keys.h"

#include "base/text.h"

#include <ctype.h>
#include <strings.h>

enum { SHORTEST_SECRET = 32, MOST_FILE_BYTES = 16 << 10 };

static void wipe(struct buffer *text)
{
    sodium_memzero(text->data, text->capacity);
    buffer_free(text);
}

static struct store_key derive(const char *secret)
{
    uint8_t master[crypto_kdf_KEYBYTES];
    uint8_t id[crypto_kdf_BYTES_MIN];
    struct store_key key;
    crypto_generichash(master, sizeof master, (const uint8_t *)secret, strlen(secret), NULL, 0);
    crypto_kdf_derive_from_key(id, sizeof id, 1, "sandpool", master);
    crypto_kdf_derive_from_key(key.for_manifests, sizeof key.for_manifests, 2, "sandpool", master);
    crypto_kdf_derive_from_key(key.for_checkpoints, sizeof key.for_checkpoints, 3, "sandpool", master);
    memcpy(key.id, id, sizeof key.id);
    sodium_memzero(master, sizeof master);
    return key;
}

static int fail_file(const char *path, sandpool_error **error)
{
    return fail(error, SANDPOOL_E_STORE,
                "store.key_file %s must hold from 1 to %d secrets of at least %d characters, one to a line, such as "
                "'openssl rand -hex 32' prints",
                path, MOST_KEYS, SHORTEST_SECRET);
}

/* Hexadecimal digits count in either case. */
static char *clean_line(char *line)
{
    line += strspn(line, " \t");
    for (size_t end = strlen(line); end > 0 && isblank((unsigned char)line[end - 1]);)
        line[--end] = '\0';
    if (!line[strspn(line, "0123456789abcdefABCDEF")])
        for (char *at = line; *at; at++)
            *at = (char)tolower(*at);
    return line;
}

int keys_load(const char *path, struct store_keys *keys, sandpool_error **error)
{
    AUTO(wipe) struct buffer text = {0};
    if (!path)
        return 0;
    int read = buffer_read_file(&text, path, MOST_FILE_BYTES);
    if (read < 0)
        return fail(error, SANDPOOL_E_STORE, "cannot read store.key_file %s: %s", path, strerror(-read));
    text_trim(&text);
    if (text.size == 0 || strlen(text.data) < text.size)
        return fail_file(path, error);
    keys->refuses_plain = true;
    char *rest = NULL;
    for (char *line = strtok_r(text.data, "\r\n", &rest); line; line = strtok_r(NULL, "\r\n", &rest)) {
        char *word = clean_line(line);
        if (!*word || *word == '#')
            continue;
        if (strcasecmp(word, "none") == 0) {
            keys->refuses_plain = false;
            continue;
        }
        if (strlen(word) < SHORTEST_SECRET || keys->count == MOST_KEYS)
            return fail_file(path, error);
        keys->encrypts |= keys->refuses_plain;
        keys->items[keys->count++] = derive(word);
    }
    return keys->count == 0 && keys->refuses_plain ? fail_file(path, error) : 0;
}

void keys_free(struct store_keys *keys)
{
    sodium_memzero(keys, sizeof *keys);
}

int keys_choose(const struct store_keys *keys, const uint8_t *id, const struct store_key **key, sandpool_error **error)
{
    *key = NULL;
    for (size_t i = 0; id && i < keys->count; i++)
        if (memcmp(keys->items[i].id, id, KEY_ID_BYTES) == 0)
            *key = &keys->items[i];
    if (id ? *key != NULL : !keys->refuses_plain)
        return 0;
    return fail_named(
        error, SANDPOOL_E_STORE, "wrong_key", "%s",
        id ? "the store holds this encrypted with a key that store.key_file lacks; add that key as a line"
           : "the store holds this unencrypted; to trust such data, add the line 'none' to store.key_file");
}
