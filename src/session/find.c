#include "session/find.h"

#include "base/clock.h"
#include "base/text.h"
#include "session/claims.h"
#include "session/expiry.h"
#include "session/facts.h"
#include "session/records.h"
#include "session/saving.h"
#include "session/waking.h"

enum { CANCEL_CHECK_MS = 100 };

int sessions_store(sandpool_pool *pool, struct store **store, sandpool_error **error)
{
    struct sessions *table = pool_sessions(pool);
    if (!pool_is_warm(pool))
        return fail(error, SANDPOOL_E_INVALID, "sessions need a warm pool; call sandpool_pool_warm first");
    HOLD(&table->lock);
    TRY(expiry_start(pool, error));
    *store = table->store;
    return 0;
}

static struct session *in_table(const struct caller *caller, bool of_anyone, const char *word)
{
    const struct sessions *table = pool_sessions(caller->pool);
    struct session *session = session_with_id(table, word);
    if (session && (of_anyone || tenant_has_name(caller->tenant, &session->tenant)))
        return session;
    session = session_named(table, caller->tenant, word, false);
    return session && (session->is_open || session->is_waking) ? session : NULL;
}

/* Gives 1, or 0 if it is not here and has not lately ended. */
static int find_here(const struct caller *caller, bool of_anyone, const char *word, struct session **found,
                     sandpool_error **error)
{
    struct sessions *table = pool_sessions(caller->pool);
    struct session *session = NULL;
    HOLD(&table->lock);
    while ((session = in_table(caller, of_anyone, word)) && (!session->is_open || session->is_gated)) {
        if (is_cancelled(caller->cancel_fd))
            return fail_cancelled(error);
        sessions_wait(table, CANCEL_CHECK_MS);
    }
    if (session) {
        session->holds++;
        *found = session;
        return 1;
    }
    for (size_t i = 0; table->endings && i < REMEMBERED_ENDINGS && table->endings[i].reason; i++)
        if (text_equal(table->endings[i].id.text, word) &&
            (of_anyone || tenant_has_name(caller->tenant, &table->endings[i].tenant)))
            return fail_revoked(table->endings[i].reason, error);
    return 0;
}

static bool is_listed(struct sessions *table, const struct id *id)
{
    HOLD(&table->lock);
    return session_with_id(table, id->text);
}

bool session_has_expired(sandpool_pool *pool, const struct manifest *manifest)
{
    AUTO(config_release_p) const sandpool_config *config = pool_hold_config(pool);
    int64_t expiry = store_expiry(pool_sessions(pool)->store, manifest, config->store.retention);
    return expiry && expiry <= clock_wall_ms() &&
           store_is_held_elsewhere(pool_sessions(pool)->store, manifest, NULL) == 0;
}

int session_read_named(const struct caller *caller, const char *name, bool is_azure, struct session **shell,
                       sandpool_error **error)
{
    AUTO(manifest_free) struct manifest manifest = {0};
    const struct tenant_name tenant = tenant_name_of(caller->tenant);
    const struct digest digest = facts_name(&tenant, name, is_azure);
    struct store *store = NULL;
    TRY(sessions_store(caller->pool, &store, error));
    int is_there = store_read_named(store, STORED_SESSION, &digest, &manifest, error);
    if (is_there <= 0)
        return is_there;
    /* Its name must be free for a new session. */
    if (!is_listed(pool_sessions(caller->pool), &manifest.id) && session_has_expired(caller->pool, &manifest)) {
        int is_deleted = store_delete(store, &manifest, error);
        if (is_deleted)
            return is_deleted < 0 ? is_deleted : 0;
    }
    TRY(facts_make_shell(caller->pool, &manifest, shell, error));
    return 1;
}

static int read_shell(const struct caller *caller, bool of_anyone, const char *word, struct session **shell,
                      sandpool_error **error)
{
    AUTO(manifest_free) struct manifest manifest = {0};
    struct store *store = NULL;
    if (!pool_is_warm(caller->pool))
        return 0;
    if (is_session_name(word))
        return session_read_named(caller, word, false, shell, error);
    TRY(sessions_store(caller->pool, &store, error));
    int is_there = store_read(store, STORED_SESSION, word, &manifest, error);
    if (is_there <= 0 || !(of_anyone || tenant_has_name(caller->tenant, &manifest.tenant)) ||
        (!is_listed(pool_sessions(caller->pool), &manifest.id) && session_has_expired(caller->pool, &manifest)))
        return is_there < 0 ? is_there : 0;
    TRY(facts_make_shell(caller->pool, &manifest, shell, error));
    return 1;
}

static int look_up(const struct caller *caller, bool of_anyone, struct session **session, sandpool_error **error)
{
    struct id id;
    *session = NULL;
    for (const char *word = caller->session;; word = id.text) {
        AUTO(session_let_go_p) struct session *shell = NULL;
        int is_found = find_here(caller, of_anyone, word, session, error);
        is_found = is_found ? is_found : read_shell(caller, of_anyone, word, &shell, error);
        TRY(is_found);
        if (!shell && !*session)
            return fail_named(
                error, SANDPOOL_E_NOT_FOUND, "session_not_found",
                "there is no session '%.64s'; a name is forgotten when its session ends, and only durable "
                "sessions outlive the daemon, for store.retention, so open a new one",
                caller->session);
        if (!shell)
            return 0;
        /* It may have woken meanwhile, and then its manifest is for its own threads to write. */
        if (!is_listed(shell->table, &shell->id)) {
            *session = TAKE(shell);
            return 0;
        }
        id = shell->id;
    }
}

int session_look_up(const struct caller *caller, bool oversees, struct session **session, sandpool_error **error)
{
    return look_up(caller, oversees && (!caller->tenant || caller->tenant->admin), session, error);
}

int session_look_up_any(sandpool_pool *pool, const char *id, struct session **session, sandpool_error **error)
{
    return look_up(&(struct caller){pool, .session = id, .cancel_fd = -1}, true, session, error);
}

enum standing { LIVE, STOPPED, REFUSING, LOST };

static enum standing standing_of(struct session *session)
{
    HOLD(&session->table->lock);
    if (session->keyed.paused_ms && !session->keyed.rules.resumes_on_request)
        return REFUSING;
    if (session->is_shell || session->is_paused)
        return STOPPED;
    /* The tender would notice within a second, but by then this request would have failed. */
    bool may_look = session->is_durable && !session->turns && !session->ending;
    return may_look && sandbox_condition(session->lease.sandbox) == SANDBOX_UNFIT ? LOST : LIVE;
}

/* Gives 1, or 0 if it has to be looked up again. */
static int resume(const struct caller *caller, struct session *session, sandpool_error **error)
{
    AUTO(turn_end) struct session_turn turn = {0};
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    int has_turn = turn_wait_for_upkeep(session, TURN_UPKEEP, caller->cancel_fd, &turn, error);
    if (has_turn <= 0 || !session->is_paused)
        return has_turn;
    int result = turn_resume(&turn, &cause);
    if (result == SANDPOOL_E_SANDBOX)
        return 0;
    TRY(record_outcome(caller, (struct session_record){"resume", .session = session->id.text}, result, &cause, error));
    return 1;
}

static int find(const struct caller *caller, bool insists, struct session **found, sandpool_error **error)
{
    for (;;) {
        AUTO(session_let_go_p) struct session *session = NULL;
        TRY(look_up(caller, false, &session, error));
        enum standing standing = standing_of(session);
        if (standing == REFUSING && !insists)
            return fail_named(error, SANDPOOL_E_GONE, "session_paused",
                              "it is paused; connect to it, or resume it, first");
        if (standing == LOST) {
            session_abandon(session, SANDBOX_LOST);
            continue;
        }
        int is_live = standing == LIVE ? 1 : (session->is_shell ? session_wake : resume)(caller, session, error);
        TRY(is_live);
        if (is_live) {
            *found = TAKE(session);
            return standing != LIVE;
        }
    }
}

int session_find(const struct caller *caller, struct session **session, sandpool_error **error)
{
    TRY(find(caller, false, session, error));
    return 0;
}

int session_find_and_resume(const struct caller *caller, struct session **session, sandpool_error **error)
{
    return find(caller, true, session, error);
}

int turn_take(const struct caller *caller, enum turn_kind kind, int run_event, struct session_turn *turn,
              sandpool_error **error)
{
    for (;;) {
        AUTO(session_release_p) struct session *session = NULL;
        TRY(session_find(caller, &session, error));
        int has_turn = turn_wait(session, (struct turn){NULL, kind, run_event, caller->cancel_fd}, turn, error);
        if (has_turn < 0 || (has_turn && !session->is_paused))
            return has_turn < 0 ? has_turn : 0;
        turn_end(turn);
    }
}

int turn_take_as_it_is(const struct caller *caller, struct session **session, struct session_turn *turn,
                       sandpool_error **error)
{
    for (;;) {
        TRY(look_up(caller, false, session, error));
        if ((*session)->is_shell)
            return shell_check_free(*session, error);
        int has_turn = turn_wait_for_upkeep(*session, TURN_UPKEEP, caller->cancel_fd, turn, error);
        if (has_turn)
            return has_turn;
        session_let_go(TAKE(*session));
    }
}
