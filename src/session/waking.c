#include "session/waking.h"

#include "base/clock.h"
#include "policy/surroundings.h"
#include "session/claims.h"
#include "session/loading.h"
#include "session/places.h"
#include "session/records.h"
#include "session/saving.h"

enum { MOST_SANDBOXES = 3 };

/* Gives 0 if another thread was first. */
static int enlist(struct session *shell, sandpool_error **error)
{
    HOLD(&shell->table->lock);
    if (shell->table->is_leaving)
        return fail_named(error, SANDPOOL_E_ENGINE, "shutting_down", "the daemon is shutting down");
    if (session_with_id(shell->table, shell->id.text))
        return 0;
    shell->is_waking = true;
    session_enlist(shell);
    return 1;
}

static int load_one(const struct caller *caller, struct session *session, size_t index, sandpool_error **error)
{
    AUTO(spool_free) struct spool spool = {.fd = -1};
    TRY(store_fetch(session->table->store, &session->manifest, index, &spool, error));
    return session_load(caller, session, &spool, error);
}

/* Only a fault of the checkpoint itself is a reason to go back to the one before. */
static int load_newest_sound(const struct caller *caller, struct session *session, sandpool_error **error)
{
    struct stored_checkpoint *checkpoints = session->manifest.checkpoints;
    AUTO(sandpool_error_free_p) sandpool_error *fault = NULL;
    if (!*checkpoints[0].name || load_one(caller, session, 0, &fault) == 0)
        return 0;
    if (sandpool_error_code(fault) != SANDPOOL_E_INVALID)
        return fail_with(error, &fault);
    int result = *checkpoints[1].name ? load_one(caller, session, 1, error) : SANDPOOL_E_INVALID;
    if (result == SANDPOOL_E_INVALID)
        return fail_named(error, SANDPOOL_E_GONE, sandpool_error_name(fault),
                          "the session cannot wake, and has no older checkpoint that could: %s",
                          sandpool_error_message(fault));
    TRY(result);
    session->report.is_recovered = true;
    buffer_truncate(&session->report.warning, 0);
    buffer_printf(&session->report.warning, "it woke from the checkpoint before its last, because %s",
                  sandpool_error_message(fault));
    watch_report(pool_watch(session->pool), "session %.8s...: %s", session->id.text,
                 buffer_text(&session->report.warning));
    checkpoints[0] = checkpoints[1];
    checkpoints[1] = (struct stored_checkpoint){0};
    return 0;
}

static int load_anywhere(const struct caller *caller, struct session *session, const struct profile *profile,
                         sandpool_error **error)
{
    for (int tries = 1;; tries++) {
        AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
        int result = load_newest_sound(caller, session, &cause);
        if (result != SANDPOOL_E_SANDBOX || tries == MOST_SANDBOXES)
            return result < 0 ? fail_with(error, &cause) : 0;
        lease_release(&session->lease);
        TRY(session_take_place(caller, session, profile, true, error));
    }
}

static int bring_back(const struct caller *caller, struct session *session, sandpool_error **error)
{
    AUTO(config_release_p) const sandpool_config *config = pool_hold_config(caller->pool);
    const struct profile *profile = NULL;
    TRY(pool_need_profile(config, caller->tenant, session->profile_name, &profile, error));
    TRY(claim_check_profile(profile, error));
    TRY(policy_check_variables(profile, &session->variables, error));
    TRY(session_take_place(caller, session, profile, true, error));
    const struct keyed_facts before = session->keyed;
    int64_t last_written_ms = session->manifest.written_ms;
    keyed_resume(session);
    int is_claimed = shell_claim(session, error);
    if (is_claimed <= 0)
        return is_claimed;
    session->report.age_ms = clock_wall_ms() > last_written_ms ? clock_wall_ms() - last_written_ms : 0;
    int result = load_anywhere(caller, session, profile, error);
    if (result == 0)
        return 1;
    session->keyed.paused_ms = before.paused_ms;
    session->keyed.ends_ms = before.ends_ms;
    claim_publish(session, NULL, RELEASE_PARKED, NULL);
    return result;
}

static void end_waking(struct session *session, bool is_live)
{
    HOLD(&session->table->lock);
    session->is_waking = session->is_shell = false;
    session->is_open = session->report.exists = is_live;
    if (!is_live) {
        lease_release(&session->lease);
        session_unlist(session);
    }
    pthread_cond_broadcast(&session->table->changed);
}

int session_wake(const struct caller *caller, struct session *shell, sandpool_error **error)
{
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    TRY(shell_check_free(shell, error));
    int is_first = enlist(shell, error);
    if (is_first <= 0)
        return is_first;
    int result = bring_back(caller, shell, &cause);
    const char *outcome = result == SANDPOOL_E_BUSY    ? "busy"
                          : result < 0                 ? "error"
                          : shell->report.is_recovered ? "recovered"
                                                       : "ok";
    end_waking(shell, result > 0);
    if (result == 0)
        return 0;
    metrics_count(&pool_audit(caller->pool)->metrics, METRIC_WAKES, 1, LABELS(outcome));
    return record_outcome(caller, (struct session_record){"wake", .session = shell->id.text}, result, &cause, error);
}
