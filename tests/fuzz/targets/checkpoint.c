/* A file that is imported. Whatever passes is copied into the store's encrypted form, and that must pass too. */
#include "../fuzz.h"
#include "session/facts.h"

static ssize_t read_once(void *context, const void **bytes, sandpool_error **error)
{
    (void)error;
    struct buffer *rest = context;
    size_t size = rest->size;
    *bytes = rest->data;
    rest->size = 0;
    return (ssize_t)size;
}

static int append(void *buffer, const void *bytes, size_t size, sandpool_error **error)
{
    (void)error;
    buffer_append(buffer, bytes, size);
    return 0;
}

static int copy(struct buffer from, const struct store_keys *old_keys, const struct store_keys *new_keys,
                struct buffer *to)
{
    AUTO(checkpoint_close_p) struct checkpoint_reader *reader = NULL;
    AUTO(arena_free) struct arena arena = {0};
    TRY(checkpoint_open(old_keys, (struct byte_source){read_once, &from}, NULL, old_keys->count ? 8 << 20 : 4 << 20,
                        &reader, NULL));
    AUTO(json_object_put_p) json_object *facts = json_tokener_parse(checkpoint_facts(reader));
    facts_read_portable(facts, &arena, &(struct session_options){0}, NULL);
    return checkpoint_copy(reader, new_keys, (struct byte_sink){append, to}, &(struct mark){""}, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct store_keys none = {0};
    const struct store_keys one = {.count = 1, .encrypts = true, .refuses_plain = true};
    AUTO(buffer_free) struct buffer given = copy_of(data, size);
    AUTO(buffer_free) struct buffer stored = {0};
    AUTO(buffer_free) struct buffer exported = {0};
    AUTO(manifest_free) struct manifest manifest = {0};
    manifest_decode(&given, "sessions/x", &one, &manifest, NULL);
    if (copy(given, &none, &one, &stored) == 0 && copy(stored, &one, &none, &exported) < 0)
        abort();
    return 0;
}
