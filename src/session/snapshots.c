#include "session/snapshots.h"

#include "base/text.h"
#include "session/claims.h"
#include "session/facts.h"
#include "session/find.h"
#include "session/original.h"
#include "session/sessions.h"

#define SNAPSHOT_NAMES "snapshot"

enum { LONGEST_SNAPSHOT_NAME = 128 };

struct snapshot_description {
    const struct session *session;
    const char *name;
};

static void put_snapshot(struct json_writer *json, const void *context)
{
    const struct snapshot_description *description = context;
    facts_put_portable(json, description->session);
    json_put_text(json, "name", description->name);
    json_put_text(json, "session", description->session->id.text);
}

/* Gives 1, or 0 if the tenant has none. */
static int read_snapshot(const struct caller *caller, const char *word, struct manifest *manifest,
                         sandpool_error **error)
{
    const struct tenant_name tenant = tenant_name_of(caller->tenant);
    const struct digest name = store_name(&tenant, SNAPSHOT_NAMES, word);
    struct store *store = NULL;
    TRY(sessions_store(caller->pool, &store, error));
    int is_there = store_read(store, STORED_SNAPSHOT, word, manifest, error);
    is_there = is_there ? is_there : store_read_named(store, STORED_SNAPSHOT, &name, manifest, error);
    return is_there > 0 ? tenant_has_name(caller->tenant, &manifest->tenant) : is_there;
}

static int need_snapshot(const struct caller *caller, const char *word, struct manifest *manifest,
                         sandpool_error **error)
{
    int is_there = read_snapshot(caller, word, manifest, error);
    return is_there
               ? is_there
               : fail_named(error, SANDPOOL_E_NOT_FOUND, "snapshot_not_found", "there is no snapshot '%.128s'", word);
}

static int fail_name_taken(const char *name, sandpool_error **error)
{
    return fail_named(error, SANDPOOL_E_INVALID, "name_taken",
                      "there is a snapshot '%s'; delete it, or take another name", name);
}

static int store_snapshot(const struct caller *caller, const struct original *original, struct snapshot_order order,
                          struct id *id, sandpool_error **error)
{
    struct store *store = original->session->table->store;
    AUTO(manifest_free)
    struct manifest manifest = {STORED_SNAPSHOT, *id = id_random(), .tenant = original->session->tenant};
    if (order.name)
        manifest.name = store_name(&manifest.tenant, SNAPSHOT_NAMES, order.name);
    if (!json_compose(&manifest.facts, put_snapshot, &(struct snapshot_description){original->session, order.name}))
        return fail_memory(error);
    struct stored_checkpoint stored;
    TRY(store_add(store, &manifest, &original->seed.spool, claim_quota(caller->pool, &manifest.tenant), &stored,
                  error));
    manifest.checkpoints[0] = stored;
    int result = store_write(store, &manifest, error);
    result = result < 0 ? result : store_bind_name(store, &manifest, order.replaces, error);
    if (result <= 0)
        store_delete(store, &manifest, NULL);
    return result ? result : fail_name_taken(order.name, error);
}

static int make_snapshot(const struct caller *caller, struct snapshot_order order, struct original *original,
                         struct id *id, sandpool_error **error)
{
    AUTO(manifest_free) struct manifest earlier = {0};
    size_t length = order.name ? strlen(order.name) : 1;
    if (order.name &&
        (length == 0 || length > LONGEST_SNAPSHOT_NAME || strspn(order.name, NAME_LETTERS ".-:/") < length ||
         strspn(order.name, "0123456789abcdef") == sizeof id->text - 1))
        return fail(
            error, SANDPOOL_E_INVALID,
            "'%.80s' is not a snapshot's name, which has up to %d letters, digits and _.-:/ and is not like an id",
            order.name, LONGEST_SNAPSHOT_NAME);
    int has_earlier = order.name ? read_snapshot(caller, order.name, &earlier, error) : 0;
    TRY(has_earlier > 0 && !order.replaces ? fail_name_taken(order.name, error) : has_earlier);
    TRY(original_take(caller, order.only_files, original, error));
    TRY(store_snapshot(caller, original, order, id, error));
    if (has_earlier)
        store_delete(original->session->table->store, &earlier, NULL);
    return 0;
}

int snapshot_create(const struct caller *caller, struct snapshot_order order, struct id *id, sandpool_error **error)
{
    AUTO(original_free) struct original original = {.seed.spool.fd = -1};
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    int result = make_snapshot(caller, order, &original, id, &cause);
    return original_record(caller,
                           (struct session_record){"snapshot", .to = result < 0 ? NULL : id->text, .name = order.name},
                           &original, result, &cause, error);
}

int snapshot_delete(const struct caller *caller, const char *snapshot, sandpool_error **error)
{
    AUTO(manifest_free) struct manifest manifest = {0};
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    int result = need_snapshot(caller, snapshot, &manifest, &cause);
    result = result < 0 ? result : store_delete(pool_sessions(caller->pool)->store, &manifest, &cause);
    return record_outcome(caller, (struct session_record){"delete_snapshot", "", .name = snapshot},
                          result < 0 ? result : 0, &cause, error);
}

struct snapshot_listing {
    const struct tenant *tenant;
    snapshot_fn *tell;
    void *context;
};

static int tell_of_snapshot(void *context, const struct manifest *manifest, sandpool_error **error)
{
    const struct snapshot_listing *listing = context;
    if (!tenant_has_name(listing->tenant, &manifest->tenant))
        return 0;
    AUTO(json_object_put_p) json_object *facts = json_tokener_parse(buffer_text(&manifest->facts));
    const char *name = json_member_text(facts, "name");
    return !facts ? fail_memory(error)
                  : listing->tell(listing->context,
                                  &(struct snapshot_facts){manifest->id.text, json_member_text(facts, "session"),
                                                           json_member_text(facts, "profile"), *name ? name : NULL,
                                                           manifest->written_ms, manifest->checkpoints[0].size});
}

int snapshot_describe(const struct caller *caller, const char *snapshot, snapshot_fn *tell, void *context,
                      sandpool_error **error)
{
    AUTO(manifest_free) struct manifest manifest = {0};
    int is_there = read_snapshot(caller, snapshot, &manifest, error);
    TRY(is_there > 0 ? tell_of_snapshot(&(struct snapshot_listing){caller->tenant, tell, context}, &manifest, error)
                     : 0);
    return is_there;
}

int snapshots_list(const struct caller *caller, const char *after, snapshot_fn *tell, void *context,
                   sandpool_error **error)
{
    struct store *store = NULL;
    if (strlen(after) >= sizeof(struct id) || after[strspn(after, "0123456789abcdef")])
        return fail(error, SANDPOOL_E_INVALID, "a page can only start after a snapshot's id");
    TRY(sessions_store(caller->pool, &store, error));
    return store_list(store, STORED_SNAPSHOT, after, tell_of_snapshot,
                      &(struct snapshot_listing){caller->tenant, tell, context}, error);
}

int session_open_from(const struct caller *caller, const char *snapshot, struct session_options options, struct id *id,
                      sandpool_error **error)
{
    AUTO(manifest_free) struct manifest manifest = {0};
    AUTO(seed_free) struct seed seed = {.spool.fd = -1};
    TRY(need_snapshot(caller, snapshot, &manifest, error));
    TRY(store_fetch(pool_sessions(caller->pool)->store, &manifest, 0, &seed.spool, error));
    buffer_append_text(&seed.facts, buffer_text(&manifest.facts));
    return seed.facts.failed ? fail_memory(error) : session_open_seeded(caller, &seed, options, false, id, error);
}
