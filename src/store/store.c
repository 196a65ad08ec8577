#include "store/store.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/lock.h"
#include "base/text.h"
#include "base/thread.h"
#include "config/places.h"
#include "store/bucket.h"
#include "store/folder.h"

#include <ctype.h>

static const char *const kind_prefixes[STORED_KINDS] = {"sessions/", "snapshots/"};

static struct object_key key_of(const char *prefix, const char *name)
{
    struct object_key key;
    snprintf(key.text, sizeof key.text, "%s%s", prefix, name);
    return key;
}

int store_new(const sandpool_config *config, const char *self, struct store **store, sandpool_error **error)
{
    struct store *made = malloc(sizeof *made);
    if (!made)
        return fail_memory(error);
    *made = (struct store){config_hold(config), .joining = PTHREAD_MUTEX_INITIALIZER,
                           .counting = PTHREAD_MUTEX_INITIALIZER};
    condition_init(&made->closing);
    snprintf(made->self.text, sizeof made->self.text, "%s", self);
    /* A user with no home can still have sessions that are not durable. */
    if (config_state_path(config, config->store.path, &made->folder, NULL) == SANDPOOL_E_INVALID)
        buffer_append_text(&made->folder, "/nonexistent/sandpool");
    const char *folder = buffer_text(&made->folder);
    made->shelf = made->folder.failed    ? NULL
                  : config->store.bucket ? bucket_new(&config->store, folder)
                                         : folder_new(folder);
    if (!made->shelf) {
        store_free(made);
        return fail_memory(error);
    }
    *store = made;
    return 0;
}

void store_free(struct store *store)
{
    if (!store)
        return;
    pthread_mutex_lock(&store->joining);
    store->is_closing = true;
    pthread_cond_signal(&store->closing);
    pthread_mutex_unlock(&store->joining);
    if (store->has_heart)
        pthread_join(store->heart, NULL);
    if (store->has_joined)
        store->shelf->ops->remove(store->shelf, key_of(HOLDERS, store->self.text).text, NULL, NULL);
    if (store->shelf)
        store->shelf->ops->close(store->shelf);
    pthread_cond_destroy(&store->closing);
    config_release(store->config);
    buffer_free(&store->folder);
    buffer_free(&store->announcement);
    buffer_free(&store->tallies);
    free(store);
}

int store_keys(struct store *store, struct store_keys *keys, sandpool_error **error)
{
    return keys_load(store->config->store.key_file, keys, error);
}

static int write_announcement(struct store *store, sandpool_error **error)
{
    if (store->announcement.size == 0)
        buffer_append_text(&store->announcement, "{}");
    TRY(store->shelf->ops->put(store->shelf, key_of(HOLDERS, store->self.text).text, &store->announcement, NULL,
                               error));
    return 0;
}

static void *beat(void *context)
{
    struct store *store = context;
    HOLD(&store->joining);
    for (int64_t next = clock_after_ms(HEARTBEAT_MS); !store->is_closing;) {
        if (clock_now() >= next) {
            write_announcement(store, NULL);
            next = clock_after_ms(HEARTBEAT_MS);
        }
        condition_wait(&store->closing, &store->joining, next);
    }
    return NULL;
}

int store_join(struct store *store, sandpool_error **error)
{
    if (store->has_joined)
        return 0;
    HOLD(&store->joining);
    if (store->has_joined)
        return 0;
    TRY(store->shelf->ops->join(store->shelf, store->self.text, error));
    if (store->config->store.bucket) {
        TRY(write_announcement(store, error));
        if (!(store->has_heart = thread_start(beat, store, &store->heart)))
            return errno = EAGAIN, fail_errno(error, "cannot join the store");
    }
    store->has_joined = true;
    return 0;
}

int store_is_held_elsewhere(struct store *store, const struct manifest *manifest, sandpool_error **error)
{
    const char *holder = manifest->holder.text;
    return *holder && !text_equal(holder, store->self.text) ? store->shelf->ops->is_alive(store->shelf, holder, error)
                                                            : 0;
}

struct hearing {
    struct store *store;
    announcement_fn *hear;
    void *context;
};

static int hear_holder(void *context, struct listed_object object, sandpool_error **error)
{
    const struct hearing *hearing = context;
    struct shelf *shelf = hearing->store->shelf;
    AUTO(buffer_free) struct buffer text = {0};
    const char *holder = path_leaf(object.key);
    int is_there = text_equal(holder, hearing->store->self.text) ? 0 : shelf->ops->is_alive(shelf, holder, error);
    is_there = is_there > 0 ? shelf->ops->get(shelf, object.key, &text, &(struct version){""}, error) : is_there;
    if (is_there > 0 && *buffer_text(&text) == '{')
        hearing->hear(hearing->context, text.data);
    return is_there < 0 ? is_there : 0;
}

static int say_if_new(struct store *store, void (*compose)(void *, struct buffer *), void *context,
                      sandpool_error **error)
{
    AUTO(buffer_free) struct buffer text = {0};
    HOLD(&store->joining);
    compose(context, &text);
    if (text.failed || text_equal(buffer_text(&text), buffer_text(&store->announcement)))
        return text.failed ? fail_memory(error) : 0;
    TRY(store->shelf->ops->put(store->shelf, key_of(HOLDERS, store->self.text).text, &text, NULL, error));
    const struct buffer old = store->announcement;
    store->announcement = text;
    text = old;
    return 0;
}

int store_announce(struct store *store, void (*compose)(void *context, struct buffer *text), announcement_fn *hear,
                   void *context, sandpool_error **error)
{
    TRY(store_join(store, error));
    TRY(say_if_new(store, compose, context, error));
    return store->shelf->ops->list(store->shelf, HOLDERS, "", hear_holder, &(struct hearing){store, hear, context},
                                   error);
}

/* A tenant's name counts in any letter case. */
struct digest store_name(const struct tenant_name *tenant, const char *space, const char *name)
{
    struct tenant_name lower = {""};
    crypto_hash_sha256_state state;
    for (size_t i = 0; tenant->text[i]; i++)
        lower.text[i] = (char)tolower((unsigned char)tenant->text[i]);
    const char *const parts[] = {lower.text, space, name};
    crypto_hash_sha256_init(&state);
    for (size_t i = 0; i < COUNT(parts); i++)
        crypto_hash_sha256_update(&state, (const uint8_t *)parts[i], strlen(parts[i]) + 1);
    return digest_finish(&state);
}

struct object_key tenant_prefix(const struct tenant_name *tenant)
{
    struct object_key key;
    snprintf(key.text, sizeof key.text, DATA "%.16s-", store_name(tenant, "", "").text);
    return key;
}

struct object_key checkpoint_key(const struct manifest *manifest, const char *name)
{
    struct object_key key;
    snprintf(key.text, sizeof key.text, "%.40s%s-%s", tenant_prefix(&manifest->tenant).text, manifest->id.text, name);
    return key;
}

int store_read(struct store *store, enum stored_kind kind, const char *id, struct manifest *manifest,
               sandpool_error **error)
{
    AUTO(buffer_free) struct buffer bytes = {0};
    AUTO(keys_free) struct store_keys keys = {0};
    const size_t length = sizeof manifest->id.text - 1;
    if (strspn(id, "0123456789abcdef") != length || id[length])
        return 0;
    const struct object_key key = key_of(kind_prefixes[kind], id);
    int is_there = store->shelf->ops->get(store->shelf, key.text, &bytes, &manifest->version, error);
    if (is_there <= 0)
        return is_there;
    manifest->kind = kind;
    memmove(manifest->id.text, id, sizeof manifest->id.text);
    TRY(store_keys(store, &keys, error));
    TRY(manifest_decode(&bytes, key.text, &keys, manifest, error));
    return 1;
}

/* A name is only a pointer, which may be stale or forged, so the manifest has to bear it out. */
static int follow_name(struct store *store, enum stored_kind kind, const struct digest *name, struct version *version,
                       struct manifest *manifest, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer id = {0};
    TRY(store->shelf->ops->get(store->shelf, key_of(NAMES, name->text).text, &id, version, error));
    int is_there = store_read(store, kind, buffer_text(&id), manifest, error);
    return is_there > 0 ? text_equal(manifest->name.text, name->text) : is_there;
}

int store_read_named(struct store *store, enum stored_kind kind, const struct digest *name, struct manifest *manifest,
                     sandpool_error **error)
{
    return follow_name(store, kind, name, &(struct version){""}, manifest, error);
}

int store_bind_name(struct store *store, const struct manifest *manifest, bool takes_over, sandpool_error **error)
{
    const struct buffer id = {(char *)manifest->id.text, .size = strlen(manifest->id.text)};
    for (int is_bound = !*manifest->name.text; !is_bound;) {
        AUTO(manifest_free) struct manifest other = {0};
        struct version version;
        int is_taken = follow_name(store, manifest->kind, &manifest->name, &version, &other, error);
        TRY(is_taken);
        if (is_taken && (!takes_over || text_equal(other.id.text, manifest->id.text)))
            return text_equal(other.id.text, manifest->id.text);
        TRY(is_bound =
                store->shelf->ops->put(store->shelf, key_of(NAMES, manifest->name.text).text, &id, &version, error));
    }
    return 1;
}

int store_write(struct store *store, struct manifest *manifest, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer bytes = {0};
    AUTO(keys_free) struct store_keys keys = {0};
    const struct object_key key = key_of(kind_prefixes[manifest->kind], manifest->id.text);
    manifest->writer = store->self;
    manifest->written_ms = clock_wall_ms();
    TRY(store_keys(store, &keys, error));
    TRY(manifest_encode(manifest, key.text, &keys, &bytes, error));
    return store->shelf->ops->put(store->shelf, key.text, &bytes, &manifest->version, error);
}

static int remove_listed(void *context, struct listed_object object, sandpool_error **error)
{
    struct shelf *shelf = context;
    TRY(shelf->ops->remove(shelf, object.key, NULL, error));
    return 0;
}

static int unbind_name(struct store *store, const struct manifest *manifest, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer id = {0};
    struct version version;
    const struct object_key key = key_of(NAMES, manifest->name.text);
    TRY(*manifest->name.text ? store->shelf->ops->get(store->shelf, key.text, &id, &version, error) : 0);
    return text_equal(buffer_text(&id), manifest->id.text)
               ? store->shelf->ops->remove(store->shelf, key.text, &version, error)
               : 0;
}

/* Once the manifest has gone, so has the session. What a failure leaves after that, the collector finds. */
int store_delete(struct store *store, const struct manifest *manifest, sandpool_error **error)
{
    struct shelf *shelf = store->shelf;
    int is_deleted = shelf->ops->remove(shelf, key_of(kind_prefixes[manifest->kind], manifest->id.text).text,
                                        &manifest->version, error);
    if (is_deleted > 0 &&
        shelf->ops->list(shelf, checkpoint_key(manifest, "").text, "", remove_listed, shelf, NULL) == 0)
        unbind_name(store, manifest, NULL);
    return is_deleted;
}

struct listing {
    struct store *store;
    enum stored_kind kind;
    manifest_fn *tell;
    void *context;
};

static int open_listed(void *context, struct listed_object object, sandpool_error **error)
{
    const struct listing *listing = context;
    AUTO(manifest_free) struct manifest manifest = {0};
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    int is_there = store_read(listing->store, listing->kind, path_leaf(object.key), &manifest, &cause);
    if (is_there < 0 && text_equal(sandpool_error_name(cause), "wrong_key"))
        listing->store->has_met_wrong_key = true;
    else if (is_there < 0 && !text_equal(sandpool_error_name(cause), "manifest_damaged"))
        return fail_with(error, &cause);
    return is_there > 0 ? listing->tell(listing->context, &manifest, error) : 0;
}

int store_list(struct store *store, enum stored_kind kind, const char *after, manifest_fn *tell, void *context,
               sandpool_error **error)
{
    return store->shelf->ops->list(store->shelf, kind_prefixes[kind],
                                   *after ? key_of(kind_prefixes[kind], after).text : "", open_listed,
                                   &(struct listing){store, kind, tell, context}, error);
}

int64_t store_expiry(const struct store *store, const struct manifest *manifest, int64_t retention_ms)
{
    if (!text_equal(manifest->writer.text, store->self.text) && retention_ms &&
        (!manifest->retention_ms || manifest->retention_ms > retention_ms))
        retention_ms = manifest->retention_ms;
    int64_t retained = retention_ms && manifest->kind == STORED_SESSION ? manifest->written_ms + retention_ms : 0;
    return manifest->ends_ms && (!retained || manifest->ends_ms < retained) ? manifest->ends_ms : retained;
}
