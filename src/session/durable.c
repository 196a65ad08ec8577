#include "session/durable.h"

#include "base/clock.h"
#include "session/claims.h"
#include "session/expiry.h"
#include "session/facts.h"
#include "session/find.h"
#include "session/records.h"
#include "session/saving.h"

#include <string.h>

static int conclude(const struct caller *caller, const char *action, const struct session *session, int result,
                    sandpool_error **cause, sandpool_error **error)
{
    return record_outcome(caller, (struct session_record){action, .session = session ? session->id.text : NULL}, result,
                          cause, error);
}

int session_checkpoint(const struct caller *caller, sandpool_error **error)
{
    AUTO(session_release_p) struct session *session = NULL;
    AUTO(turn_end) struct session_turn turn = {0};
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    int result = turn_take_as_it_is(caller, &session, &turn, &cause);
    result = result > 0 ? turn_checkpoint(&turn, &cause) : result;
    return conclude(caller, "checkpoint", session, result, &cause, error);
}

static int pause_once(const struct caller *caller, bool only_files, struct session **session, bool *is_done,
                      sandpool_error **error)
{
    AUTO(turn_end) struct session_turn turn = {0};
    int has_turn = turn_take_as_it_is(caller, session, &turn, error);
    TRY(has_turn);
    struct keyed_facts *keyed = &(*session)->keyed;
    *is_done = true;
    if (has_turn ? (*session)->is_paused : keyed->paused_ms || !keyed->description)
        return 0;
    if (has_turn) {
        TRY(turn_pause(&turn, only_files, error));
        return 1;
    }
    /* A keyed one counts as running while it is only parked. */
    if (only_files) {
        AUTO(session_release_p) struct session *woken = NULL;
        *is_done = false;
        return session_find(caller, &woken, error);
    }
    keyed->paused_ms = clock_wall_ms();
    int is_written = shell_update(*session, error);
    *is_done = is_written;
    return is_written;
}

int session_pause(const struct caller *caller, bool only_files, sandpool_error **error)
{
    AUTO(session_release_p) struct session *session = NULL;
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    int result = 0;
    for (bool is_done = false; result >= 0 && !is_done;) {
        session_let_go(TAKE(session));
        result = pause_once(caller, only_files, &session, &is_done, &cause);
    }
    return conclude(caller, "pause", session, result, &cause, error);
}

static bool is_durable(const struct session *session)
{
    HOLD(&session->table->lock);
    return session->is_durable;
}

int session_park_now(const struct caller *caller, sandpool_error **error)
{
    AUTO(session_let_go_p) struct session *session = NULL;
    TRY(session_look_up(caller, true, &session, error));
    if (session->is_shell)
        return shell_check_free(session, error);
    if (!tenant_has_name(caller->tenant, &session->tenant) && !is_durable(session))
        return fail_named(error, SANDPOOL_E_DENIED, "not_durable",
                          "that session is not durable, and only its own tenant may have it written to disk");
    TRY(session_park(caller, session, PARK_AFTER_RUNS, NULL, error));
    return 0;
}

int session_resume(const struct caller *caller, sandpool_error **error)
{
    AUTO(session_release_p) struct session *session = NULL;
    return session_find_and_resume(caller, &session, error);
}

bool session_take_report(struct session *session, struct buffer *json, struct buffer *hint)
{
    struct wake_report *report = &session->report;
    HOLD(&session->table->lock);
    if (!report->exists || report->is_told)
        return false;
    report->is_told = json_compose(json, report_put, report);
    report_explain(report, hint);
    return report->contexts.size > 0;
}

int sessions_collect(sandpool_pool *pool, struct json_writer *json, sandpool_error **error)
{
    struct collected collected = {0};
    TRY(sessions_store(pool, &(struct store *){NULL}, error));
    TRY(expiry_collect(pool, &collected, error));
    json_put_integer(json, "sessions", collected.sessions);
    json_put_integer(json, "checkpoints", collected.files);
    json_put_integer(json, "bytes", collected.bytes);
    return 0;
}

static bool locate_here(const struct caller *caller, const char *word, bool is_name, bool is_azure,
                        struct whereabouts *where)
{
    struct sessions *table = pool_sessions(caller->pool);
    HOLD(&table->lock);
    const struct session *session =
        is_name ? session_named(table, caller->tenant, word, is_azure) : session_with_id(table, word);
    if (session)
        *where = (struct whereabouts){.is_here = true};
    if (session && (session->is_open || session->is_waking)) {
        where->is_durable = session->is_durable;
        where->id = session->id;
    }
    return session;
}

int session_locate(const struct caller *caller, const char *word, bool is_azure, struct whereabouts *where,
                   sandpool_error **error)
{
    AUTO(manifest_free) struct manifest manifest = {0};
    const struct tenant_name tenant = tenant_name_of(caller->tenant);
    bool is_name = is_azure || is_session_name(word);
    struct store *store = NULL;
    *where = (struct whereabouts){0};
    if (locate_here(caller, word, is_name, is_azure, where))
        return 0;
    TRY(sessions_store(caller->pool, &store, error));
    const struct digest name = facts_name(&tenant, word, is_azure);
    int is_stored = is_name ? store_read_named(store, STORED_SESSION, &name, &manifest, error)
                            : store_read(store, STORED_SESSION, word, &manifest, error);
    TRY(is_stored);
    where->is_durable = is_stored;
    where->id = manifest.id;
    memcpy(where->holder, manifest.holder.text, sizeof where->holder);
    return 0;
}

int session_hand_over(sandpool_pool *pool, const struct id *id, int cancel_fd, sandpool_error **error)
{
    AUTO(session_let_go_p) struct session *session = NULL;
    TRY(session_look_up_any(pool, id->text, &session, error));
    struct caller caller = session_as_caller(session);
    caller.cancel_fd = cancel_fd;
    TRY(session->is_shell ? 0 : session_park(&caller, session, PARK_TO_HAND_OVER, "its daemon is stopping", error));
    return 0;
}
