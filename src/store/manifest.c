#include "store/manifest.h"

#include "base/json.h"
#include "base/text.h"

#include <inttypes.h>

#define LONGEST_TIME (INT64_MAX >> 8) /* so that sums cannot overflow */
#define PLAIN_HEAD "sandpool manifest 1 p\n"
#define ENCRYPTED_HEAD "sandpool manifest 1 e\n"

enum {
    HEAD_BYTES = sizeof PLAIN_HEAD - 1,
    NONCE_BYTES = crypto_aead_xchacha20poly1305_ietf_NPUBBYTES,
    SEAL_BYTES = crypto_aead_xchacha20poly1305_ietf_ABYTES,
    BEFORE_SEALED = HEAD_BYTES + KEY_ID_BYTES + NONCE_BYTES,
    BEFORE_PLAIN = HEAD_BYTES + sizeof(struct digest),
};

void manifest_free(struct manifest *manifest)
{
    buffer_free(&manifest->facts);
    *manifest = (struct manifest){0};
}

static void put_members(struct json_writer *json, const void *context)
{
    const struct manifest *manifest = context;
    json_put_text(json, "tenant", manifest->tenant.text);
    json_put_text(json, "name", manifest->name.text);
    json_put_text(json, "holder", manifest->holder.text);
    json_put_text(json, "claim", manifest->claim.text);
    json_put_text(json, "writer", manifest->writer.text);
    json_put_integer(json, "retention_ms", manifest->retention_ms);
    json_put_integer(json, "written_ms", manifest->written_ms);
    json_put_integer(json, "ends_ms", manifest->ends_ms);
    /* A bucket's versions are hashes, so no two writings may be alike. */
    json_put_text(json, "writing", id_random().text);
    json_open(json, "checkpoints", '[');
    for (size_t i = 0; i < COUNT(manifest->checkpoints) && *manifest->checkpoints[i].name; i++) {
        const struct stored_checkpoint *checkpoint = &manifest->checkpoints[i];
        json_open(json, NULL, '{');
        json_put_text(json, "name", checkpoint->name);
        json_put_text(json, "mark", checkpoint->mark.text);
        json_put_integer(json, "made_ms", checkpoint->made_ms);
        json_put_integer(json, "size", checkpoint->size);
        json_put_format(json, "fingerprint", "%" PRIx64, checkpoint->fingerprint);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_put_literal(json, "facts", buffer_text(&manifest->facts));
}

int manifest_encode(const struct manifest *manifest, const char *key, const struct store_keys *keys,
                    struct buffer *bytes, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer text = {0};
    if (manifest->facts.failed || !json_compose(&text, put_members, manifest))
        return fail_memory(error);
    if (!keys->encrypts) {
        buffer_printf(bytes, PLAIN_HEAD "%s\n%s", digest_of(text.data, text.size).text, text.data);
        return bytes->failed ? fail_memory(error) : 0;
    }
    uint8_t *room = (uint8_t *)buffer_reserve(bytes, BEFORE_SEALED + text.size + SEAL_BYTES);
    if (!room)
        return fail_memory(error);
    uint8_t *nonce = mempcpy(mempcpy(room, ENCRYPTED_HEAD, HEAD_BYTES), keys->items[0].id, KEY_ID_BYTES);
    randombytes_buf(nonce, NONCE_BYTES);
    crypto_aead_xchacha20poly1305_ietf_encrypt(room + BEFORE_SEALED, NULL, (uint8_t *)text.data, text.size,
                                               (const uint8_t *)key, strlen(key), NULL, nonce,
                                               keys->items[0].for_manifests);
    buffer_commit(bytes, BEFORE_SEALED + text.size + SEAL_BYTES);
    return 0;
}

static int fail_manifest(const char *key, sandpool_error **error)
{
    return fail_named(error, SANDPOOL_E_STORE, "manifest_damaged",
                      "the store's %s is damaged, or a newer sandpool wrote it; restore it from a backup, or delete it",
                      key);
}

static int unwrap(const struct buffer *bytes, const char *key, const struct store_keys *keys, struct buffer *text,
                  sandpool_error **error)
{
    const uint8_t *start = (const uint8_t *)buffer_text(bytes);
    const struct store_key *secret = NULL;
    bool is_encrypted = text_starts_with(buffer_text(bytes), ENCRYPTED_HEAD);
    size_t overhead = is_encrypted ? BEFORE_SEALED + SEAL_BYTES : BEFORE_PLAIN;
    if (bytes->size <= overhead || (!is_encrypted && !text_starts_with(bytes->data, PLAIN_HEAD)))
        return fail_manifest(key, error);
    TRY(keys_choose(keys, is_encrypted ? start + HEAD_BYTES : NULL, &secret, error));
    size_t size = bytes->size - overhead;
    uint8_t *room = (uint8_t *)buffer_reserve(text, size);
    if (!room)
        return fail_memory(error);
    bool is_sound = secret ? crypto_aead_xchacha20poly1305_ietf_decrypt(
                                 room, NULL, NULL, start + BEFORE_SEALED, size + SEAL_BYTES, (const uint8_t *)key,
                                 strlen(key), start + HEAD_BYTES + KEY_ID_BYTES, secret->for_manifests) == 0
                           : text_starts_with(bytes->data + HEAD_BYTES,
                                              digest_of(memcpy(room, start + BEFORE_PLAIN, size), size).text);
    buffer_commit(text, size);
    return is_sound ? 0 : fail_manifest(key, error);
}

/* Some of them become part of a key. */
static bool copy_word(json_object *object, const char *member, char *target, size_t size)
{
    const char *text = json_member_text(object, member);
    return snprintf(target, size, "%s", text) < (int)size && !text[strspn(text, NAME_LETTERS "+#.-")];
}

#define COPY_WORD(object, member, target) copy_word(object, member, target, sizeof(target))

int manifest_decode(const struct buffer *bytes, const char *key, const struct store_keys *keys,
                    struct manifest *manifest, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer text = {0};
    TRY(unwrap(bytes, key, keys, &text, error));
    AUTO(json_object_put_p) json_object *object = json_tokener_parse(buffer_text(&text));
    json_object *facts = json_member(object, "facts", json_type_object);
    bool is_sound =
        facts && COPY_WORD(object, "tenant", manifest->tenant.text) && COPY_WORD(object, "name", manifest->name.text) &&
        COPY_WORD(object, "holder", manifest->holder.text) && COPY_WORD(object, "claim", manifest->claim.text);
    is_sound &= COPY_WORD(object, "writer", manifest->writer.text);
    manifest->retention_ms = json_member_integer(object, "retention_ms", 0) & LONGEST_TIME;
    manifest->written_ms = json_member_integer(object, "written_ms", 0) & LONGEST_TIME;
    manifest->ends_ms = json_member_integer(object, "ends_ms", 0);
    for (size_t i = 0; i < COUNT(manifest->checkpoints); i++) {
        json_object *item = json_member_item(object, "checkpoints", i);
        struct stored_checkpoint *checkpoint = &manifest->checkpoints[i];
        is_sound &= COPY_WORD(item, "name", checkpoint->name) && COPY_WORD(item, "mark", checkpoint->mark.text);
        checkpoint->made_ms = json_member_integer(item, "made_ms", 0);
        checkpoint->size = json_member_integer(item, "size", 0);
        checkpoint->fingerprint = strtoull(json_member_text(item, "fingerprint"), NULL, 16);
    }
    if (!is_sound)
        return fail_manifest(key, error);
    const char *plain = json_object_to_json_string_ext(facts, JSON_C_TO_STRING_PLAIN);
    buffer_truncate(&manifest->facts, 0);
    buffer_append_text(&manifest->facts, plain ? plain : "");
    return !plain || manifest->facts.failed ? fail_memory(error) : 0;
}
