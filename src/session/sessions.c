#include "session/sessions.h"

#include "base/text.h"
#include "base/units.h"
#include "policy/surroundings.h"
#include "session/claims.h"
#include "session/expiry.h"
#include "session/find.h"
#include "session/interpreters.h"
#include "session/keyed.h"
#include "session/loading.h"
#include "session/places.h"
#include "session/records.h"

#include <strings.h>
#include <sys/stat.h>

enum { CANCEL_CHECK_MS = 100 };

int sandpool_pool_open(const sandpool_config *config, sandpool_pool **pool, sandpool_error **error)
{
    struct sessions *table = sessions_new();
    if (!table)
        return fail_memory(error);
    int result = pool_open(config, table, pool, error);
    if (result < 0)
        sessions_free(table);
    return result;
}

void sandpool_pool_close(sandpool_pool *pool)
{
    if (!pool)
        return;
    struct sessions *table = pool_sessions(pool);
    pool_stop_starting(pool);
    expiry_end_all(table);
    pool_close(pool);
    sessions_free(table);
}

int sessions_begin(sandpool_pool *pool, sandpool_error **error)
{
    AUTO(keys_free) struct store_keys keys = {0};
    struct store *store = NULL;
    TRY(sessions_store(pool, &store, error));
    struct stat status;
    if (stat(store->folder.data, &status) == 0 && !S_ISDIR(status.st_mode))
        return fail(error, SANDPOOL_E_STORE, "store.path %s is not a folder", store->folder.data);
    return store_keys(store, &keys, error);
}

void sessions_park_all(sandpool_pool *pool)
{
    pool_stop_starting(pool);
    expiry_park_all(pool_sessions(pool));
}

static bool holds_all(const struct texts *whole, const struct texts *part)
{
    for (size_t i = 0; i < part->count; i++) {
        size_t at = 0;
        while (at < whole->count && !text_equal(whole->items[at], part->items[i]))
            at++;
        if (at == whole->count)
            return false;
    }
    return true;
}

/* What is asked for and would not hold is refused, and not passed over. */
static int check_match(const struct session *session, const struct session_options *options, sandpool_error **error)
{
    if (options->seed)
        return fail_named(error, SANDPOOL_E_INVALID, "name_taken",
                          "there is a session '%s' already; to replace it, close it first", session->name);
    const char *differs = options->profile && strcasecmp(options->profile, session->profile_name) != 0 ? "profile"
                          : options->stateful && !session->stateful                                    ? "stateful"
                          : options->durable && !session->is_durable                                   ? "durable"
                          : !holds_all(&session->variables, &options->variables)                       ? "env"
                          : !holds_all(&session->labels, &options->labels)                             ? "labels"
                          : options->idle_ms && options->idle_ms != session->idle_ms                   ? "idle"
                                                                                                       : NULL;
    return differs ? fail_named(error, SANDPOOL_E_INVALID, "name_taken",
                                "the session '%s' is open, and its '%s' differs; close it, or take another name",
                                session->name, differs)
                   : 0;
}

/* Gives 1 once `own` is in the list, to be opened. Simultaneous requests for one name share the first one's outcome. */
static int enlist_or_join(const struct caller *caller, const struct session_options *options, struct session *own,
                          struct session **other, sandpool_error **error)
{
    struct sessions *table = own->table;
    HOLD(&table->lock);
    *other = own->name ? session_named(table, caller->tenant, own->name, own->name_is_azure) : NULL;
    if (!*other) {
        session_enlist(own);
        return 1;
    }
    (*other)->holds++;
    while (!(*other)->is_open && (*other)->is_listed) {
        if (is_cancelled(caller->cancel_fd))
            return fail_cancelled(error);
        sessions_wait(table, CANCEL_CHECK_MS);
    }
    if ((*other)->refusal && sandpool_error_code((*other)->refusal) != SANDPOOL_E_CANCELLED)
        return fail_like(error, (*other)->refusal);
    return (*other)->is_open ? check_match(*other, options, error) : 0;
}

static int check_options(const struct profile *profile, const struct session_options *options, sandpool_error **error)
{
    if (options->idle_ms > profile->session.idle)
        return fail(error, SANDPOOL_E_LIMIT,
                    "an idle time of %s is above the %s that profile '%s' allows; ask for less, or raise session.idle",
                    show_duration(options->idle_ms).text, show_duration(profile->session.idle).text, profile->name);
    TRY(options->durable ? claim_check_profile(profile, error) : 0);
    TRY(keyed_check_life(profile, options->rules.life_ms, error));
    return policy_check_variables(profile, &options->variables, error);
}

static int fill_new(const struct caller *caller, const struct session_options *options, struct session *session,
                    sandpool_error **error)
{
    const struct profile *profile = NULL;
    TRY(pool_count_request(caller->pool, caller->tenant, error));
    AUTO(config_release_p) const sandpool_config *config = pool_hold_config(caller->pool);
    TRY(pool_need_profile(config, caller->tenant, options->profile, &profile, error));
    TRY(check_options(profile, options, error));
    bool is_durable = options->durable || profile->session.durable == DURABLE_ALWAYS;
    TRY(is_durable ? store_check_quota(session->table->store, &session->tenant,
                                       claim_quota(caller->pool, &session->tenant), error)
                   : 0);
    TRY(session_take_place(caller, session, profile, is_durable, error));
    /* A reload may have come between. */
    TRY(check_options(session->access.profile, options, error));
    session->id = pool_new_session_id(caller->pool);
    if (options->description)
        keyed_begin(session);
    const struct spool *spool = options->seed ? &options->seed->spool : NULL;
    TRY(spool ? session_load(caller, session, spool, error) : 0);
    return is_durable ? claim_publish(session, spool, KEEP_HOLDING, error) : 0;
}

/* Gives 1 for a new one, and 0 where the store has one of that name. */
static int fill_or_find_stored(const struct caller *caller, const struct session_options *options, struct session *own,
                               struct id *id, sandpool_error **error)
{
    AUTO(session_let_go_p) struct session *stored = NULL;
    TRY(own->name ? session_read_named(caller, own->name, own->name_is_azure, &stored, error) : 0);
    TRY(stored ? check_match(stored, options, error) : fill_new(caller, options, own, error));
    *id = stored ? stored->id : own->id;
    return !stored;
}

static int open_new(const struct caller *caller, const struct session_options *options, struct session *session,
                    struct id *id, sandpool_error **error)
{
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    int result = fill_or_find_stored(caller, options, session, id, &cause);
    HOLD(&session->table->lock);
    session->is_open = result > 0;
    pthread_cond_broadcast(&session->table->changed);
    if (session->is_open)
        return 1;
    /* That this one's options do not match says nothing of another's. */
    if (result < 0 && !text_equal(sandpool_error_name(cause), "name_taken"))
        fail_like(&session->refusal, cause);
    lease_release(&session->lease);
    session_unlist(session);
    return result < 0 ? fail_with(error, &cause) : 0;
}

static int open_or_join(const struct caller *caller, const struct session_options *options, struct id *id,
                        sandpool_error **error)
{
    AUTO(session_release_p) struct session *own = NULL;
    TRY(sessions_store(caller->pool, &(struct store *){NULL}, error));
    TRY(session_new(caller->pool, tenant_name_of(caller->tenant), options, &own, error));
    for (;;) {
        AUTO(session_release_p) struct session *other = NULL;
        int is_first = enlist_or_join(caller, options, own, &other, error);
        if (is_first)
            return is_first < 0 ? is_first : open_new(caller, options, own, id, error);
        if (other->is_open) {
            *id = other->id;
            return 0;
        }
    }
}

int session_open(const struct caller *caller, struct session_options options, struct id *id, sandpool_error **error)
{
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    int result = open_or_join(caller, &options, id, &cause);
    const struct session_record record = {"open", result < 0 ? "" : id->text, .env = &options.variables,
                                          .name = options.name_is_azure ? NULL : options.name};
    return result == 0 ? 0 : record_outcome(caller, record, result, &cause, error);
}

static bool find_open_azure(const struct caller *caller, const char *identifier, struct id *id)
{
    struct sessions *table = pool_sessions(caller->pool);
    HOLD(&table->lock);
    const struct session *session = session_named(table, caller->tenant, identifier, true);
    if (session && session->is_open)
        *id = session->id;
    return session && session->is_open;
}

int session_find_azure(const struct caller *caller, const char *identifier, struct id *id, sandpool_error **error)
{
    AUTO(session_let_go_p) struct session *stored = NULL;
    if (find_open_azure(caller, identifier, id))
        return 0;
    TRY(session_read_named(caller, identifier, true, &stored, error));
    if (!stored)
        return fail_named(error, SANDPOOL_E_NOT_FOUND, "session_not_found", "there is no session '%.128s'", identifier);
    *id = stored->id;
    return 0;
}

static struct session_record record_of(const char *action, const struct session *session)
{
    return (struct session_record){action, .session = session ? session->id.text : NULL};
}

/* The store goes first, so that a session which it still has is not reported as closed. Gives 0 to be called again. */
static int close_found(struct session *session, sandpool_error **error)
{
    if (session->is_shell) {
        TRY(shell_check_free(session, error));
        return shell_delete(session, error);
    }
    int result = claim_delete(session, error);
    if (result == 0)
        session_end(session, "it was closed");
    else if (claim_is_lost(session))
        session_abandon(session, "another daemon has taken it over");
    else
        return result;
    return result == 0;
}

int session_close(const struct caller *caller, sandpool_error **error)
{
    AUTO(session_let_go_p) struct session *session = NULL;
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    int result = 0;
    while (result == 0) {
        session_let_go(TAKE(session));
        result = session_look_up(caller, true, &session, &cause);
        result = result < 0 ? result : close_found(session, &cause);
    }
    return record_outcome(caller, record_of("close", session), result < 0 ? result : 0, &cause, error);
}

int session_cancel(const struct caller *caller, sandpool_error **error)
{
    AUTO(session_release_p) struct session *session = NULL;
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    int result = session_find(caller, &session, &cause);
    if (result == 0 && !turn_cancel_run(session))
        access_cancel(&session->access, CHANNEL_READ);
    return record_outcome(caller, record_of("cancel", session), result, &cause, error);
}

int session_restart(const struct caller *caller, sandpool_error **error)
{
    AUTO(turn_end) struct session_turn turn = {0};
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    int result = turn_take(caller, TURN_RESTART, -1, &turn, &cause);
    if (result == 0) {
        access_cancel(&turn.session->access, CHANNEL_READ);
        contexts_forget_interpreters(turn.session);
        result = sandbox_kill_processes(turn.session->lease.sandbox, &cause);
    }
    return record_outcome(caller, record_of("restart", turn.session), result, &cause, error);
}
