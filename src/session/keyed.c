#include "session/keyed.h"

#include "base/clock.h"
#include "base/units.h"
#include "session/table.h"

/* Clients look for the first words. */
int keyed_check_life(const struct profile *profile, int64_t life_ms, sandpool_error **error)
{
    return life_ms <= profile->session.idle
               ? 0
               : fail(error, SANDPOOL_E_INVALID,
                      "timeout cannot be greater than %s in profile '%s'; ask for less, or raise session.idle",
                      show_duration(profile->session.idle).text, profile->name);
}

void keyed_begin(struct session *session, int64_t life_ms)
{
    struct keyed_facts *facts = &session->keyed;
    facts->id = session->id;
    facts->tenant = session->tenant;
    facts->profile = session->access.profile;
    snprintf(facts->access.text, sizeof facts->access.text, "%s%s", session->id.text, id_random().text);
    snprintf(facts->traffic.text, sizeof facts->traffic.text, "%s%s", session->id.text, id_random().text);
    facts->opened_ms = clock_wall_ms();
    facts->ends_ms = facts->opened_ms + life_ms;
    session->life_end = clock_after_ms(life_ms);
}

static int find(const struct caller *caller, struct session **session, sandpool_error **error)
{
    TRY(session_find(caller, session, error));
    return (*session)->keyed.description ? 0
                                         : fail_named(error, SANDPOOL_E_NOT_FOUND, "session_not_found",
                                                      "that session was opened through another API");
}

int keyed_describe(const struct caller *caller, keyed_fn *tell, void *context, sandpool_error **error)
{
    AUTO(session_release_p) struct session *session = NULL;
    TRY(find(caller, &session, error));
    HOLD(&session->table->lock);
    tell(context, &session->keyed);
    return 0;
}

/* A NULL caller stands for anyone. */
static bool visit(struct sessions *table, const struct caller *caller, keyed_fn *tell, void *context)
{
    HOLD(&table->lock);
    for (const struct session *each = table->first; each; each = each->next)
        if (each->is_open && each->keyed.description && (!caller || tenant_has_name(caller->tenant, &each->tenant)) &&
            tell(context, &each->keyed))
            return true;
    return false;
}

void keyed_list(const struct caller *caller, keyed_fn *tell, void *context)
{
    visit(pool_sessions(caller->pool), caller, tell, context);
}

bool keyed_search(sandpool_pool *pool, keyed_fn *tell, void *context)
{
    return visit(pool_sessions(pool), NULL, tell, context);
}

int keyed_set_life(const struct caller *caller, int64_t life_ms, bool may_shorten, sandpool_error **error)
{
    AUTO(session_release_p) struct session *session = NULL;
    TRY(find(caller, &session, error));
    TRY(keyed_check_life(session->access.profile, life_ms, error));
    HOLD(&session->table->lock);
    if (may_shorten || clock_after_ms(life_ms) > session->life_end) {
        session->life_end = clock_after_ms(life_ms);
        session->keyed.ends_ms = clock_wall_ms() + life_ms;
    }
    return 0;
}
