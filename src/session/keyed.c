#include "session/keyed.h"

#include "base/clock.h"
#include "base/units.h"
#include "session/claims.h"
#include "session/find.h"
#include "session/listing.h"

/* Clients look for the first words. */
int keyed_check_life(const struct profile *profile, int64_t life_ms, sandpool_error **error)
{
    return life_ms <= profile->session.idle
               ? 0
               : fail(error, SANDPOOL_E_INVALID,
                      "timeout cannot be greater than %s in profile '%s'; ask for less, or raise session.idle",
                      show_duration(profile->session.idle).text, profile->name);
}

void keyed_begin(struct session *session)
{
    int64_t life_ms = session->keyed.rules.life_ms;
    struct keyed_facts *facts = &session->keyed;
    facts->id = session->id;
    facts->tenant = session->tenant;
    snprintf(facts->access.text, sizeof facts->access.text, "%s%s", session->id.text, id_random().text);
    snprintf(facts->traffic.text, sizeof facts->traffic.text, "%s%s", session->id.text, id_random().text);
    facts->opened_ms = clock_wall_ms();
    facts->ends_ms = facts->opened_ms + life_ms;
    session->life_end = clock_after_ms(life_ms);
}

static int find(const struct caller *caller, struct session **session, sandpool_error **error)
{
    TRY(session_look_up(caller, false, session, error));
    return (*session)->keyed.description ? 0
                                         : fail_named(error, SANDPOOL_E_NOT_FOUND, "session_not_found",
                                                      "that session was opened through another API");
}

int keyed_describe(const struct caller *caller, keyed_fn *tell, void *context, sandpool_error **error)
{
    AUTO(session_release_p) struct session *session = NULL;
    TRY(find(caller, &session, error));
    AUTO(buffer_free) struct buffer news = {0};
    HOLD(&session->table->lock);
    struct keyed_facts facts = session->keyed;
    if (session->report.exists)
        report_explain(&session->report, &news);
    facts.news = news.data;
    tell(context, &facts);
    return 0;
}

struct telling {
    keyed_fn *tell;
    void *context;
};

static bool tell_if_keyed(void *context, const struct session *session)
{
    const struct telling *telling = context;
    return session->keyed.description && telling->tell(telling->context, &session->keyed);
}

int keyed_list(const struct caller *caller, keyed_fn *tell, void *context, sandpool_error **error)
{
    return sessions_visit(caller, false, "", tell_if_keyed, &(struct telling){tell, context}, error);
}

bool keyed_search(sandpool_pool *pool, keyed_fn *tell, void *context)
{
    struct sessions *table = pool_sessions(pool);
    HOLD(&table->lock);
    for (const struct session *each = table->first; each; each = each->next)
        if (each->is_open && tell_if_keyed(&(struct telling){tell, context}, each))
            return true;
    return false;
}

int keyed_search_id(sandpool_pool *pool, const char *id, keyed_fn *tell, void *context, sandpool_error **error)
{
    AUTO(session_let_go_p) struct session *session = NULL;
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    int result = session_look_up_any(pool, id, &session, &cause);
    if (result < 0)
        return result == SANDPOOL_E_NOT_FOUND || result == SANDPOOL_E_GONE ? 0 : fail_with(error, &cause);
    HOLD(&session->table->lock);
    return tell_if_keyed(&(struct telling){tell, context}, session);
}

/* Runs under the lock. Gives whether it changed anything. */
typedef int change_fn(struct session *session, const void *argument, sandpool_error **error);

/* The store hears of it at once, since it decides when the session is deleted. */
static int change(const struct caller *caller, change_fn *apply, const void *argument, sandpool_error **error)
{
    for (int is_done = 0; !is_done;) {
        AUTO(session_release_p) struct session *session = NULL;
        TRY(find(caller, &session, error));
        TRY(session->is_shell ? shell_check_free(session, error) : 0);
        pthread_mutex_lock(&session->table->lock);
        int has_changed = apply(session, argument, error);
        bool is_durable = session->is_durable;
        pthread_mutex_unlock(&session->table->lock);
        if (has_changed <= 0 || !is_durable)
            return has_changed < 0 ? has_changed : 0;
        if (session->is_shell) {
            TRY(is_done = shell_update(session, error));
            continue;
        }
        int result = claim_publish(session, NULL, KEEP_HOLDING, error);
        if (result == 0 || !claim_is_lost(session))
            return result;
        session_abandon(session, "another daemon has taken it over");
    }
    return 0;
}

struct life {
    int64_t milliseconds;
    bool may_shorten;
};

static int set_life(struct session *session, const void *argument, sandpool_error **error)
{
    const struct life *life = argument;
    int64_t ends_ms = clock_wall_ms() + life->milliseconds;
    TRY(keyed_check_life(session->access.profile, life->milliseconds, error));
    if (session->keyed.paused_ms)
        return fail_named(error, SANDPOOL_E_GONE, "session_paused", "it is paused; connect to it first");
    if (!life->may_shorten && ends_ms <= session->keyed.ends_ms)
        return 0;
    session->life_end = clock_after_ms(life->milliseconds);
    session->keyed.ends_ms = ends_ms;
    return 1;
}

int keyed_set_life(const struct caller *caller, int64_t life_ms, bool may_shorten, sandpool_error **error)
{
    return change(caller, set_life, &(struct life){life_ms, may_shorten}, error);
}

static int set_retention(struct session *session, const void *retention_ms, sandpool_error **error)
{
    (void)error;
    session->keyed.rules.retention_ms = *(const int64_t *)retention_ms;
    return 1;
}

int keyed_set_retention(const struct caller *caller, int64_t retention_ms, sandpool_error **error)
{
    return change(caller, set_retention, &retention_ms, error);
}
