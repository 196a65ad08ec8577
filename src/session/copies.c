#include "session/copies.h"

#include "base/text.h"
#include "base/thread.h"
#include "policy/surroundings.h"
#include "session/claims.h"
#include "session/find.h"
#include "session/original.h"
#include "session/sessions.h"

enum { MOST_FACT_BYTES = 2 << 20 };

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
    if (session_open_seeded(forking->caller, forking->seed, *forking->options, false, &forking->fork->id, &cause) < 0)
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
    int result = original_take(caller, false, &original, &cause);
    TRY(original_record(caller, (struct session_record){"fork", .number = (int64_t)count, .number_name = "count"},
                        &original, result, &cause, error));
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
    result = result < 0 ? result : session_open_seeded(caller, &seed, options, true, id, &cause);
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
    int result = original_take(caller, false, &original, &cause);
    TRY(original_record(caller, (struct session_record){.action = "export"}, &original, result, &cause, error));
    session_release(TAKE(original.session));
    TRY(spool_begin_pass(pool_sessions(caller->pool)->store, &original.seed.spool, ANY_CHECKPOINT_SIZE, &pass, error));
    return checkpoint_copy(pass.reader, &(struct store_keys){0}, sink, &(struct mark){""}, error);
}
