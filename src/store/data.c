#include "store/data.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/lock.h"
#include "base/text.h"
#include "base/units.h"
#include "store/folder.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    PIECE = 128 << 10,
    LEAST_CHARGE = 64 << 10, /* so that a quota bounds the number of objects too */
    RECOUNT_MS = 60000,
    /* No checkpoint takes this long from its first byte to its manifest. */
    ORPHAN_AGE_MS = 3600000,
};

/* What a tenant's checkpoints took when they were last listed, with this daemon's additions since. */
struct tally {
    struct object_key prefix;
    int64_t bytes, counted_at;
};

void spool_free(struct spool *spool)
{
    close_p(&spool->fd);
}

static int write_spool(void *context, const void *bytes, size_t size, sandpool_error **error)
{
    struct spool *spool = context;
    spool->facts.size += (int64_t)size;
    return (errno = -write_all(spool->fd, bytes, size)) ? fail_folder("write to", spool->folder, error) : 0;
}

int spool_open(struct store *store, struct spool *spool, struct byte_sink *sink, sandpool_error **error)
{
    spool_free(spool);
    *spool = (struct spool){open_spool(store->folder.data, error), {.made_ms = clock_wall_ms()}, store->folder.data};
    *sink = (struct byte_sink){write_spool, spool};
    return MIN(spool->fd, 0);
}

static ssize_t read_spool(void *context, const void **bytes, sandpool_error **error)
{
    struct spool_pass *pass = context;
    ssize_t got = pread(pass->spool->fd, pass->piece, PIECE, pass->offset);
    *bytes = pass->piece;
    pass->offset += MAX(got, 0);
    return got < 0 ? fail_folder("read", pass->spool->folder, error) : got;
}

int spool_begin_pass(struct store *store, const struct spool *spool, uint64_t most, struct spool_pass *pass,
                     sandpool_error **error)
{
    AUTO(keys_free) struct store_keys keys = {0};
    spool_pass_free(pass);
    *pass = (struct spool_pass){.spool = spool, .piece = malloc(PIECE)};
    TRY(pass->piece ? store_keys(store, &keys, error) : fail_memory(error));
    return checkpoint_open(&keys, (struct byte_source){read_spool, pass}, &spool->facts.mark, most, &pass->reader,
                           error);
}

void spool_pass_free(struct spool_pass *pass)
{
    checkpoint_close_p(&pass->reader);
    free(pass->piece);
    *pass = (struct spool_pass){0};
}

int store_fetch(struct store *store, const struct manifest *manifest, size_t index, struct spool *spool,
                sandpool_error **error)
{
    const struct stored_checkpoint *stored = &manifest->checkpoints[index];
    spool_free(spool);
    *spool = (struct spool){store->shelf->ops->get_file(store->shelf, checkpoint_key(manifest, stored->name).text,
                                                        (uint64_t)MAX(stored->size, 1), error),
                            *stored, store->folder.data};
    return spool->fd == SANDPOOL_E_NOT_FOUND ? fail_damaged(error, "its file is missing") : MIN(spool->fd, 0);
}

static int64_t charge_for(int64_t size)
{
    return MAX(size, LEAST_CHARGE);
}

static int add_up(void *bytes, struct listed_object object, sandpool_error **error)
{
    (void)error;
    *(int64_t *)bytes += charge_for(object.size);
    return 0;
}

/* Under the lock. NULL without memory. */
static struct tally *tally_of(struct store *store, const struct object_key *prefix)
{
    size_t count = BUFFER_COUNT(&store->tallies, struct tally);
    for (size_t i = 0; i < count; i++)
        if (text_equal(BUFFER_ITEMS(&store->tallies, struct tally)[i].prefix.text, prefix->text))
            return &BUFFER_ITEMS(&store->tallies, struct tally)[i];
    buffer_append(&store->tallies, &(struct tally){.prefix = *prefix}, sizeof(struct tally));
    return store->tallies.failed ? NULL : &BUFFER_ITEMS(&store->tallies, struct tally)[count];
}

/* Adds to the tally if it is fresh and stays within `most`. */
static bool try_charge(struct store *store, const struct object_key *prefix, int64_t bytes, int64_t most)
{
    HOLD(&store->counting);
    struct tally *tally = tally_of(store, prefix);
    bool fits = tally && tally->counted_at && clock_now() - tally->counted_at < RECOUNT_MS * 1000 &&
                tally->bytes <= most - bytes;
    if (fits)
        tally->bytes += bytes;
    return fits;
}

static int recount(struct store *store, const struct object_key *prefix, sandpool_error **error)
{
    int64_t bytes = 0;
    TRY(store->shelf->ops->list(store->shelf, prefix->text, "", add_up, &bytes, error));
    HOLD(&store->counting);
    struct tally *tally = tally_of(store, prefix);
    if (!tally)
        return fail_memory(error);
    *tally = (struct tally){*prefix, bytes, clock_now()};
    return 0;
}

/* A session that has not grown can always be saved again, since its oldest checkpoint then goes. */
static int charge(struct store *store, const struct manifest *manifest, int64_t size, int64_t quota,
                  sandpool_error **error)
{
    const struct object_key prefix = tenant_prefix(&manifest->tenant);
    int64_t most = quota + (*manifest->checkpoints[1].name ? charge_for(manifest->checkpoints[1].size) : 0);
    if (try_charge(store, &prefix, charge_for(size), quota ? most : INT64_MAX / 2) || !quota)
        return 0;
    TRY(recount(store, &prefix, error));
    if (try_charge(store, &prefix, charge_for(size), most))
        return 0;
    return fail_named(error, SANDPOOL_E_LIMIT, "quota_exceeded",
                      "a checkpoint of %" PRId64
                      " KiB does not fit in what is left of the quota of %s, where each session "
                      "keeps two; close some sessions or delete some snapshots, or raise store.quota or the tenant's "
                      "store_quota",
                      charge_for(size) >> 10, show_size(quota).text);
}

int store_check_quota(struct store *store, const struct tenant_name *tenant, int64_t quota, sandpool_error **error)
{
    const struct object_key prefix = tenant_prefix(tenant);
    TRY(charge(store, &(struct manifest){.tenant = *tenant}, 0, quota, error));
    try_charge(store, &prefix, -LEAST_CHARGE, INT64_MAX / 2);
    return 0;
}

int store_add(struct store *store, const struct manifest *manifest, const struct spool *spool, int64_t quota,
              struct stored_checkpoint *stored, sandpool_error **error)
{
    *stored = spool->facts;
    snprintf(stored->name, sizeof stored->name, "%" PRId64 ".%.8s", clock_wall_ms(), id_random().text);
    TRY(charge(store, manifest, stored->size, quota, error));
    return store->shelf->ops->put_file(store->shelf, checkpoint_key(manifest, stored->name).text, spool->fd, error);
}

void store_drop(struct store *store, const struct manifest *manifest, const struct stored_checkpoint *checkpoint)
{
    const struct object_key prefix = tenant_prefix(&manifest->tenant);
    if (*checkpoint->name &&
        store->shelf->ops->remove(store->shelf, checkpoint_key(manifest, checkpoint->name).text, NULL, NULL) > 0)
        try_charge(store, &prefix, -charge_for(checkpoint->size), INT64_MAX / 2);
}

struct collection {
    struct store *store;
    int64_t retention_ms;
    const atomic_bool *is_stopping;
    manifest_fn *expired;
    void *context;
    struct collected *collected;
};

static int collect_session(void *context, const struct manifest *manifest, sandpool_error **error)
{
    const struct collection *collection = context;
    struct store *store = collection->store;
    int64_t expiry = store_expiry(store, manifest, collection->retention_ms);
    if (!expiry || expiry > clock_wall_ms())
        return *collection->is_stopping;
    int is_held = store_is_held_elsewhere(store, manifest, error);
    int is_wanted = is_held ? is_held : collection->expired(collection->context, manifest, error);
    int is_deleted = is_wanted ? MIN(is_wanted, 0) : store_delete(store, manifest, error);
    TRY(is_deleted);
    for (size_t i = 0; is_deleted && i < COUNT(manifest->checkpoints); i++) {
        collection->collected->files += *manifest->checkpoints[i].name != 0;
        collection->collected->bytes += manifest->checkpoints[i].size;
    }
    collection->collected->sessions += is_deleted;
    return *collection->is_stopping;
}

/* Gives 1, 0 if it is certain that there is none, or a failure. */
static int read_either(struct store *store, const char *id, struct manifest *manifest)
{
    int is_there = store_read(store, STORED_SESSION, id, manifest, NULL);
    return is_there ? is_there : store_read(store, STORED_SNAPSHOT, id, manifest, NULL);
}

static int collect_checkpoint(void *context, struct listed_object object, sandpool_error **error)
{
    const struct collection *collection = context;
    struct shelf *shelf = collection->store->shelf;
    AUTO(manifest_free) struct manifest manifest = {0};
    struct id id;
    const char *after_tenant = strchr(object.key, '-');
    const char *name = after_tenant ? strchr(after_tenant + 1, '-') : NULL;
    if (!name || name - after_tenant != sizeof id.text || strtoll(++name, NULL, 10) > clock_wall_ms() - ORPHAN_AGE_MS)
        return *collection->is_stopping;
    snprintf(id.text, sizeof id.text, "%s", after_tenant + 1);
    if (read_either(collection->store, id.text, &manifest) < 0 || text_equal(manifest.checkpoints[0].name, name) ||
        text_equal(manifest.checkpoints[1].name, name))
        return *collection->is_stopping;
    TRY(shelf->ops->remove(shelf, object.key, NULL, error));
    collection->collected->files++;
    collection->collected->bytes += object.size;
    return *collection->is_stopping;
}

static int collect_name(void *context, struct listed_object object, sandpool_error **error)
{
    const struct collection *collection = context;
    struct shelf *shelf = collection->store->shelf;
    AUTO(manifest_free) struct manifest manifest = {0};
    AUTO(buffer_free) struct buffer id = {0};
    struct version version;
    TRY(shelf->ops->get(shelf, object.key, &id, &version, error));
    if (*version.text && read_either(collection->store, buffer_text(&id), &manifest) == 0)
        TRY(shelf->ops->remove(shelf, object.key, &version, error));
    return *collection->is_stopping;
}

static int collect_holder(void *context, struct listed_object object, sandpool_error **error)
{
    struct shelf *shelf = ((const struct collection *)context)->store->shelf;
    int is_alive = shelf->ops->is_alive(shelf, path_leaf(object.key), error);
    TRY(is_alive ? is_alive : shelf->ops->remove(shelf, object.key, NULL, error));
    return 0;
}

int store_collect(struct store *store, int64_t retention_ms, const atomic_bool *is_stopping, manifest_fn *expired,
                  void *context, struct collected *collected, sandpool_error **error)
{
    struct collection collection = {store, retention_ms, is_stopping, expired, context, collected};
    struct shelf *shelf = store->shelf;
    TRY(store_list(store, STORED_SESSION, "", collect_session, &collection, error));
    TRY(shelf->ops->list(shelf, DATA, "", collect_checkpoint, &collection, error));
    TRY(shelf->ops->list(shelf, NAMES, "", collect_name, &collection, error));
    return shelf->ops->list(shelf, HOLDERS, "", collect_holder, &collection, error);
}
