#include "session/original.h"

#include "base/text.h"
#include "session/claims.h"
#include "session/facts.h"
#include "session/find.h"
#include "session/saving.h"
#include "session/sessions.h"

#include <strings.h>

void original_free(struct original *original)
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
    TRY(spool_begin_pass(store, &stored, ANY_CHECKPOINT_SIZE, &pass, error));
    TRY(store_keys(store, &keys, error));
    TRY(spool_open(store, copy, &sink, error));
    copy->facts.made_ms = stored.facts.made_ms;
    copy->facts.fingerprint = stored.facts.fingerprint;
    return checkpoint_copy(pass.reader, &keys, sink, &copy->facts.mark, error);
}

int original_take(const struct caller *caller, bool only_files, struct original *original, sandpool_error **error)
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

int original_record(const struct caller *caller, struct session_record record, const struct original *original,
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

int session_open_seeded(const struct caller *caller, const struct seed *seed, struct session_options options,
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
