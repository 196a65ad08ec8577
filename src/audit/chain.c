#include "audit/chain.h"

#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>

#define NO_HASH "0000000000000000000000000000000000000000000000000000000000000000"

enum { SHORTEST_KEY = 16, LONGEST_KEY = 4096, HEX = sizeof NO_HASH - 1, UNHASHED = sizeof ",\"hash\":\"\"}" - 1 + HEX };

int chain_key_load(const char *path, struct chain_key *key, sandpool_error **error)
{
    struct buffer *secret = &key->secret;
    if (!path)
        return 0;
    if ((errno = -buffer_read_file(secret, path, LONGEST_KEY)))
        return fail_errno(error, "cannot read the audit key %s", path);
    text_trim(secret);
    if (secret->size < SHORTEST_KEY)
        return fail(error, SANDPOOL_E_INVALID,
                    "the audit key %s has under %d bytes; make one with 'openssl rand -hex 32'", path, SHORTEST_KEY);
    return 0;
}

void chain_key_free(struct chain_key *key)
{
    if (key->secret.data)
        sodium_memzero(key->secret.data, key->secret.capacity);
    buffer_free(&key->secret);
}

static struct digest hash_of(const char *bytes, size_t size, const struct chain_key *key)
{
    if (key->secret.size == 0)
        return digest_of(bytes, size);
    crypto_auth_hmacsha256_state state;
    uint8_t code[crypto_auth_hmacsha256_BYTES];
    crypto_auth_hmacsha256_init(&state, (const uint8_t *)key->secret.data, key->secret.size);
    crypto_auth_hmacsha256_update(&state, (const uint8_t *)bytes, size);
    crypto_auth_hmacsha256_final(&state, code);
    return digest_of_bytes(code);
}

void chain_seal(struct buffer *record, const struct chain_key *key, struct chain_head *head)
{
    buffer_printf(record, ",\"seq\":%" PRIu64 ",\"keyed\":%s,\"prev\":\"%s\"", head->seq + 1,
                  key->secret.size ? "true" : "false", head->seq ? head->hash.text : NO_HASH);
    *head = (struct chain_head){head->seq + 1, hash_of(buffer_text(record), record->size, key)};
    buffer_printf(record, ",\"hash\":\"%s\"}\n", head->hash.text);
}

/* These two read backwards, and shorten `size`. */
static bool take_text(const char *line, size_t *size, const char *text)
{
    size_t length = strlen(text);
    bool found = *size >= length && memcmp(line + *size - length, text, length) == 0;
    *size -= found ? length : 0;
    return found;
}

static bool take_hash(const char *line, size_t *size, const char *opening, struct digest *hash)
{
    if (!take_text(line, size, "\"") || *size < HEX)
        return false;
    *size -= HEX;
    *hash = (struct digest){0};
    memcpy(hash->text, line + *size, HEX);
    return strspn(hash->text, "0123456789abcdef") == HEX && take_text(line, size, opening);
}

bool chain_read(const char *line, size_t size, struct chain_link *link)
{
    enum { MOST_DIGITS = 18 };
    if (!take_text(line, &size, "}") || !take_hash(line, &size, ",\"hash\":\"", &link->head.hash) ||
        !take_hash(line, &size, ",\"prev\":\"", &link->previous))
        return false;
    link->keyed = take_text(line, &size, ",\"keyed\":true");
    if (!link->keyed && !take_text(line, &size, ",\"keyed\":false"))
        return false;
    for (int digits = 0; digits < MOST_DIGITS && size > 0 && isdigit((unsigned char)line[size - 1]); digits++)
        size--;
    link->head.seq = strtoull(line + size, NULL, 10);
    return take_text(line, &size, ",\"seq\":") && link->head.seq > 0;
}

bool chain_hash_matches(const char *line, size_t size, const struct chain_key *key)
{
    return memcmp(hash_of(line, size - UNHASHED, key).text, line + size - HEX - 2, HEX) == 0;
}

bool chain_follows(const struct chain_link *link, const struct chain_head *head)
{
    return link->head.seq == head->seq + 1 && text_equal(link->previous.text, head->seq ? head->hash.text : NO_HASH);
}
