#include "session/copies.h"

#include "base/text.h"
#include "base/thread.h"
#include "policy/surroundings.h"
#include "session/claims.h"
#include "session/facts.h"
#include "session/find.h"
#include "session/loading.h"
#include "session/records.h"
#include "session/saving.h"
#include "session/sessions.h"

#include <strings.h>

#define SNAPSHOT_NAMES "snapshot"
#define NO_LIMIT (UINT64_MAX / 2)

enum { LONGEST_SNAPSHOT_NAME = 128, MOST_FACT_BYTES = 2 << 20 };

/* A seed, and the session that it was taken from. Start with {.seed.spool.fd = -1}. */
struct original {
    struct seed seed;
    struct session *session;
    bool is_durable;
};

static void original_free(struct original *original)
{
    seed_free(&original->seed);
    session_release(original->session);
}

static void put_portable(struct json_writer *json, const void *session)
{
    facts_put_portable(json, session);
}

/* That checks it, and gives it the present key. Its profile's limits do not count, since an export is the way out for a
 * session that has outgrown them. */
static int copy_stored(const struct session *shell, struct spool *copy, sandpool_error **error)
{
    struct store *store = shell->table->store;
    AUTO(spool_free) struct spool stored = {.fd = -1};
    AUTO(spool_pass_free) struct spool_pass pass = {0};
    AUTO(keys_free) struct store_keys keys = {0};
    struct byte_sink sink;
    TRY(store_fetch(store, &shell->manifest, 0, &stored, error));
    TRY(spool_begin_pass(store, &stored, NO_LIMIT, &pass, error));
    TRY(store_keys(store, &keys, error));
    TRY(spool_open(store, copy, &sink, error));
    copy->facts.made_ms = stored.facts.made_ms;
    copy->facts.fingerprint = stored.facts.fingerprint;
    return checkpoint_copy(pass.reader, &keys, sink, &copy->facts.mark, error);
}

static int take_original(const struct caller *caller, bool only_files, struct original *original,
                         sandpool_error **error)
{
    AUTO(turn_end) struct session_turn turn = {0};
    struct spool *spool = &original->seed.spool;
    TRY(turn_take_as_it_is(caller, &original->session, &turn, error));
    struct session *session = original->session;
    TRY(claim_check_profile(session->access.profile, error));
    original->is_durable = session->is_durable;
    bool is_copied = session->is_shell && !only_files && copy_stored(session, spool, NULL) == 0;
    /* A wake knows what to do about a checkpoint that is damaged or missing, or else says what is wrong. */
    TRY(is_copied || turn.session ? 0 : turn_take(caller, TURN_UPKEEP, -1, &turn, error));
    TRY(is_copied ? 0 : session_capture(&turn, only_files, spool, error));
    return json_compose(&original->seed.facts, put_portable, session) ? 0 : fail_memory(error);
}

static int conclude(const struct caller *caller, struct session_record record, const struct original *original,
                    int result, sandpool_error **cause, sandpool_error **error)
{
    record.session = original->session ? original->session->id.text : NULL;
    record.checkpoint = result < 0 ? NULL : original->seed.spool.facts.mark.text;
    return record_outcome(caller, record, result, cause, error);
}

/* Later ones take the place of earlier ones of their name. */
static int merge_pairs(struct arena *arena, struct texts *earlier, const struct texts *later, sandpool_error **error)
{
    if (!(earlier->items =
              arena_extend(arena, (const void *)earlier->items, earlier->count, later->count, sizeof(char *))))
        return fail_memory(error);
    for (size_t i = 0; i < later->count; i++) {
        size_t at = 0;
        while (at < earlier->count &&
               strncmp(earlier->items[at], later->items[i], strcspn(later->items[i], "=") + 1) != 0)
            at++;
        earlier->items[at] = later->items[i];
        earlier->count += at == earlier->count;
    }
    size_t size = 0;
    for (size_t i = 0; i < earlier->count; i++)
        size += strlen(earlier->items[i]);
    return earlier->count <= MOST_PAIRS && size <= MOST_PAIR_BYTES
               ? 0
               : fail(error, SANDPOOL_E_LIMIT, "together with the original's, that is too many variables or labels");
}

static int open_seeded(const struct caller *caller, const struct seed *seed, struct session_options options,
                       bool may_change_profile, struct id *id, sandpool_error **error)
{
    AUTO(json_object_put_p) json_object *facts = json_tokener_parse(buffer_text(&seed->facts));
    AUTO(arena_free) struct arena arena = {0};
    struct session_options kept = {0};
    TRY(facts_read_portable(facts, &arena, &kept, error));
    if (options.profile && !may_change_profile && strcasecmp(options.profile, kept.profile) != 0)
        return fail(error, SANDPOOL_E_INVALID,
                    "the snapshot has the profile '%s', and a session from it cannot change that", kept.profile);
    TRY(merge_pairs(&arena, &kept.variables, &options.variables, error));
    TRY(merge_pairs(&arena, &kept.labels, &options.labels, error));
    options.profile = options.profile ? options.profile : kept.profile;
    options.stateful |= kept.stateful;
    options.variables = kept.variables;
    options.labels = kept.labels;
    options.seed = seed;
    return session_open(caller, options, id, error);
}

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
    TRY(take_original(caller, order.only_files, original, error));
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
    return conclude(caller, (struct session_record){"snapshot", .to = result < 0 ? NULL : id->text, .name = order.name},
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
    return seed.facts.failed ? fail_memory(error) : open_seeded(caller, &seed, options, false, id, error);
}

struct forking {
    const struct caller *caller;
    const struct seed *seed;
    const struct session_options *options;
    struct fork *fork;
    pthread_t thread;
    bool has_thread;
};

static void *open_fork(void *context)
{
    struct forking *forking = context;
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    if (open_seeded(forking->caller, forking->seed, *forking->options, false, &forking->fork->id, &cause) < 0)
        forking->fork->failure = TAKE(cause);
    return NULL;
}

static void inherit(const struct original *original, struct session_options *options)
{
    const struct session *session = original->session;
    int64_t life_ms = options->rules.life_ms;
    HOLD(&session->table->lock);
    options->description = session->keyed.description;
    options->rules = session->keyed.rules;
    options->rules.life_ms = life_ms ? life_ms : options->rules.life_ms;
    options->durable = original->is_durable;
    options->idle_ms = session->idle_ms < session->access.profile->session.idle ? session->idle_ms : 0;
}

int session_fork(const struct caller *caller, struct session_options options, struct fork *forks, size_t count,
                 sandpool_error **error)
{
    AUTO(original_free) struct original original = {.seed.spool.fd = -1};
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    struct forking all[MOST_FORKS];
    if (count < 1 || count > MOST_FORKS)
        return fail(error, SANDPOOL_E_INVALID, "a session is forked from 1 to %d times at once", MOST_FORKS);
    int result = take_original(caller, false, &original, &cause);
    TRY(conclude(caller, (struct session_record){"fork", .number = (int64_t)count, .number_name = "count"}, &original,
                 result, &cause, error));
    inherit(&original, &options);
    /* Let go of, it can be parked to make room for its own forks. */
    AUTO(free_p) char *description = options.description ? strdup(options.description) : NULL;
    if (options.description && !(options.description = description))
        return fail_memory(error);
    session_release(TAKE(original.session));
    for (size_t i = 0; i < count; i++) {
        forks[i] = (struct fork){0};
        all[i] = (struct forking){caller, &original.seed, &options, .fork = &forks[i]};
        if (i + 1 == count || !(all[i].has_thread = thread_start(open_fork, &all[i], &all[i].thread)))
            open_fork(&all[i]);
    }
    for (size_t i = 0; i < count; i++)
        if (all[i].has_thread)
            pthread_join(all[i].thread, NULL);
    return 0;
}

int session_fork_all(const struct caller *caller, struct id *ids, size_t count, sandpool_error **error)
{
    struct fork forks[MOST_FORKS];
    int result = 0;
    TRY(session_fork(caller, (struct session_options){0}, forks, count, error));
    for (size_t i = 0; i < count; i++)
        result = result == 0 && forks[i].failure ? fail_like(error, forks[i].failure) : result;
    for (size_t i = 0; i < count; i++) {
        struct caller closer = *caller;
        closer.session = forks[i].id.text;
        closer.cancel_fd = -1;
        if (result < 0 && !forks[i].failure)
            session_close(&closer, NULL);
        ids[i] = forks[i].id;
        sandpool_error_free(forks[i].failure);
    }
    return result;
}

static int receive_import(const struct caller *caller, const char *profile_name, struct byte_source source,
                          struct seed *seed, sandpool_error **error)
{
    AUTO(config_release_p) const sandpool_config *config = pool_hold_config(caller->pool);
    AUTO(checkpoint_close_p) struct checkpoint_reader *reader = NULL;
    AUTO(keys_free) struct store_keys keys = {0};
    const struct profile *profile = NULL;
    struct store *store = NULL;
    struct byte_sink sink;
    /* With no keys, or an import would decrypt a stolen checkpoint for whoever brings it. */
    TRY(checkpoint_open(&keys, source, NULL, MOST_FACT_BYTES, &reader, error));
    AUTO(json_object_put_p) json_object *facts = json_tokener_parse(checkpoint_facts(reader));
    buffer_append_text(&seed->facts, checkpoint_facts(reader));
    TRY(pool_need_profile(config, caller->tenant, profile_name ? profile_name : json_member_text(facts, "profile"),
                          &profile, error));
    TRY(claim_check_profile(profile, error));
    TRY(policy_check_import(profile, error));
    checkpoint_allow(reader, profile_most_checkpoint_bytes(profile));
    TRY(sessions_store(caller->pool, &store, error));
    TRY(store_keys(store, &keys, error));
    TRY(spool_open(store, &seed->spool, &sink, error));
    return checkpoint_copy(reader, &keys, sink, &seed->spool.facts.mark, error);
}

int session_import(const struct caller *caller, struct session_options options, struct byte_source source,
                   struct id *id, sandpool_error **error)
{
    AUTO(seed_free) struct seed seed = {.spool.fd = -1};
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    int result = receive_import(caller, options.profile, source, &seed, &cause);
    options.durable = true;
    result = result < 0 ? result : open_seeded(caller, &seed, options, true, id, &cause);
    if (result == 0)
        result = fail_named(&cause, SANDPOOL_E_INVALID, "name_taken",
                            "the session '%s' is open; close it, or take another name", options.name);
    return record_outcome(caller, (struct session_record){"import", .session = result < 0 ? "" : id->text}, result,
                          &cause, error);
}

int session_export(const struct caller *caller, struct byte_sink sink, sandpool_error **error)
{
    AUTO(original_free) struct original original = {.seed.spool.fd = -1};
    AUTO(spool_pass_free) struct spool_pass pass = {0};
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    int result = take_original(caller, false, &original, &cause);
    TRY(conclude(caller, (struct session_record){.action = "export"}, &original, result, &cause, error));
    session_release(TAKE(original.session));
    TRY(spool_begin_pass(pool_sessions(caller->pool)->store, &original.seed.spool, NO_LIMIT, &pass, error));
    return checkpoint_copy(pass.reader, &(struct store_keys){0}, sink, &(struct mark){""}, error);
}
