/* Sessions: a sandbox held across runs, which its callers use in turn. */
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "pool/state.h"

enum { CANCEL_CHECK_MS = 100, MOST_WAITING = 32 };

#define LOST "its sandbox was lost"

struct turn {
    struct turn *next;
    sandpool_request *request; /* NULL unless it is a run */
};

static int find(sandpool_pool *pool, const struct tenant *tenant, bool of_anyone, const char *id,
                struct session **found, sandpool_error **error)
{
    /* An id is its holder's only key, so it is compared in constant time. */
    for (struct session *session = pool->sessions; session && strlen(id) == sizeof session->id.text - 1;
         session = session->next) {
        if (!session->ending && (of_anyone || tenant_has_name(tenant, &session->slot->tenant)) &&
            sodium_memcmp(session->id.text, id, sizeof session->id.text) == 0) {
            *found = session;
            return 0;
        }
    }
    for (size_t i = 0; pool->endings && i < REMEMBERED_ENDINGS && pool->endings[i].reason; i++)
        if ((of_anyone || tenant_has_name(tenant, &pool->endings[i].tenant)) &&
            text_equal(pool->endings[i].id.text, id))
            return fail(error, SANDPOOL_E_GONE, "the session has ended: %s; open a new one", pool->endings[i].reason);
    return fail(error, SANDPOOL_E_NOT_FOUND,
                "there is no session '%.64s'; sessions do not outlive the daemon, so open a new one", id);
}

static void cancel_run(const struct session *session)
{
    if (session->turns && session->turns->request)
        sandpool_request_cancel(session->turns->request);
}

static void free_if_done(sandpool_pool *pool, struct session *session)
{
    if (!session->ending || session->turns)
        return;
    struct session **link = &pool->sessions;
    while (*link != session)
        link = &(*link)->next;
    *link = session->next;
    slot_return(pool, session->slot);
    free(session);
}

static void end(sandpool_pool *pool, struct session *session, const char *reason)
{
    if (!session->ending) {
        session->ending = reason;
        pool->endings[pool->endings_made++ % REMEMBERED_ENDINGS] =
            (struct ending_record){session->id, session->slot->tenant, reason};
        cancel_run(session);
        pthread_cond_broadcast(&pool->changed);
    }
    free_if_done(pool, session);
}

void sessions_expire(sandpool_pool *pool)
{
    for (struct session *session = pool->sessions, *next = NULL; session; session = next) {
        next = session->next;
        struct slot *slot = session->slot;
        const struct profile *profile = slot->sandbox->profile;
        if (slot_is_stale(slot) && !slot->stale_since)
            slot->stale_since = clock_now();
        if (pool->closing)
            end(pool, session, "the pool closed");
        else if (*slot->tenant.text && !config_tenant(pool->newest, slot->tenant.text))
            end(pool, session, "its tenant was removed");
        else if (slot->stale_since && clock_now() - slot->stale_since >= profile->rotation.drain * 1000)
            end(pool, session, "its sandbox was rotated, and rotation.drain ran out");
        else if (!session->turns && clock_now() - session->last_used > profile->session.idle * 1000)
            end(pool, session, "it was idle for longer than session.idle");
        else if (!session->turns && sandbox_condition(slot->sandbox) == SANDBOX_UNFIT)
            end(pool, session, LOST);
    }
}

static bool find_named(const sandpool_pool *pool, const struct tenant *tenant, const char *name, struct id *id)
{
    struct digest wanted = digest_of(name, strlen(name));
    for (const struct session *session = pool->sessions; session; session = session->next) {
        if (!session->ending && tenant_has_name(tenant, &session->slot->tenant) &&
            text_equal(session->name.text, wanted.text)) {
            *id = session->id;
            return true;
        }
    }
    return false;
}

int pool_find_session(sandpool_pool *pool, const struct tenant *tenant, const char *name, struct id *id,
                      sandpool_error **error)
{
    HOLD(&pool->lock);
    return find_named(pool, tenant, name, id) ? 0
                                              : fail(error, SANDPOOL_E_NOT_FOUND, "there is no session '%.128s'", name);
}

int pool_open_session(sandpool_pool *pool, const struct tenant *tenant, struct session_options options, int cancel_fd,
                      struct id *id, sandpool_error **error)
{
    const struct profile *found = NULL;
    if (!pool->warm)
        return fail(error, SANDPOOL_E_INVALID, "sessions need a warm pool; call sandpool_pool_warm first");
    if (options.name && pool_find_session(pool, tenant, options.name, id, NULL) == 0)
        return 0;
    TRY(pool_count_request(pool, tenant, error));
    AUTO(config_release_p) const sandpool_config *config = pool_hold_config(pool);
    TRY(pool_need_profile(config, tenant, options.profile, &found, error));
    AUTO(free_p) struct session *session = calloc(1, sizeof *session);
    if (!session)
        return fail_memory(error);
    TRY(queue_take(pool, tenant, found->name, true, cancel_fd, &session->slot, error));
    *id = session->id = pool_new_session_id(pool);
    session->last_used = clock_now();
    session->stateful = options.stateful;
    if (options.name)
        session->name = digest_of(options.name, strlen(options.name));
    HOLD(&pool->lock);
    /* Another request of the same name may have been quicker. */
    if (options.name && find_named(pool, tenant, options.name, id)) {
        slot_return(pool, session->slot);
        return 0;
    }
    session->next = pool->sessions;
    pool->sessions = TAKE(session);
    return 0;
}

int sandpool_session_open(sandpool_pool *pool, const char *profile, char id[SANDPOOL_SESSION_ID_SIZE],
                          sandpool_error **error)
{
    struct id made;
    TRY(pool_open_session(pool, NULL, (struct session_options){.profile = profile}, -1, &made, error));
    memcpy(id, made.text, sizeof made.text);
    return 0;
}

int pool_close_session(sandpool_pool *pool, const struct tenant *tenant, const char *id, sandpool_error **error)
{
    HOLD(&pool->lock);
    struct session *session = NULL;
    TRY(find(pool, tenant, !tenant, id, &session, error));
    end(pool, session, "it was closed");
    return 0;
}

int sandpool_session_close(sandpool_pool *pool, const char *id, sandpool_error **error)
{
    return pool_close_session(pool, NULL, id, error);
}

static void drop_turn(sandpool_pool *pool, struct session *session, struct turn *turn)
{
    struct turn **link = &session->turns;
    while (*link != turn)
        link = &(*link)->next;
    *link = turn->next;
    free(turn);
    if (session->turns)
        pthread_cond_broadcast(&pool->changed);
    free_if_done(pool, session);
}

static int check_budget(const struct session *session, sandpool_error **error)
{
    const struct session_settings *budget = &session->slot->sandbox->profile->session;
    bool out_of_runs = budget->max_runs && session->runs >= budget->max_runs;
    if (!out_of_runs && (!budget->max_time || session->spent < budget->max_time * 1000))
        return 0;
    return fail(error, SANDPOOL_E_BUDGET,
                "the session has used up its %s%s; its files can still be fetched, but code needs a new session",
                out_of_runs ? show_count(budget->max_runs).text : show_duration(budget->max_time).text,
                out_of_runs ? " runs" : " of running time");
}

static int wait_for_turn(sandpool_pool *pool, struct session *session, const struct turn *turn, int cancel_fd,
                         sandpool_error **error)
{
    while (session->turns != turn && !session->ending) {
        if (is_cancelled(cancel_fd))
            return fail_cancelled(error);
        pool_wait(pool, CANCEL_CHECK_MS);
    }
    if (!session->ending && sandbox_condition(session->slot->sandbox) == SANDBOX_UNFIT)
        end(pool, session, LOST);
    if (session->ending)
        return fail(error, SANDPOOL_E_GONE, "the session has ended: %s; open a new one", session->ending);
    return turn->request ? check_budget(session, error) : 0;
}

int pool_lease_session(sandpool_pool *pool, const struct tenant *tenant, const char *id,
                       const sandpool_request *request, int cancel_fd, struct lease *lease, sandpool_error **error)
{
    HOLD(&pool->lock);
    struct session *session = NULL;
    TRY(find(pool, tenant, false, id, &session, error));
    struct turn **link = &session->turns;
    for (int ahead = 0; *link; link = &(*link)->next)
        if (++ahead > MOST_WAITING)
            return fail(error, SANDPOOL_E_BUSY, "%d requests already wait for this session; try again shortly",
                        MOST_WAITING);
    struct turn *turn = *link = calloc(1, sizeof *turn);
    if (!turn)
        return fail_memory(error);
    turn->request = (sandpool_request *)request; /* only to cancel it, which any thread may */
    int result = wait_for_turn(pool, session, turn, cancel_fd, error);
    if (result < 0) {
        drop_turn(pool, session, turn);
        return result;
    }
    struct slot *slot = session->slot;
    int64_t max_time = slot->sandbox->profile->session.max_time;
    *lease = (struct lease){pool,
                            slot->sandbox,
                            slot->config,
                            slot,
                            session,
                            .run_deadline = max_time ? clock_after_ms(max_time) - session->spent : 0,
                            .stateful = session->stateful};
    return 0;
}

int64_t lease_count_repeats(struct lease *lease, uint64_t fingerprint)
{
    struct session *session = lease->session;
    session->recent_code[session->codes_seen++ % MOST_REPEATS] = fingerprint;
    int64_t count = 0;
    for (size_t i = 0; i < MOST_REPEATS && i < session->codes_seen; i++)
        count += session->recent_code[i] == fingerprint;
    return count;
}

void session_release(struct lease *lease)
{
    struct session *session = lease->session;
    session->last_used = clock_now();
    session->turns->request = NULL;
    if (lease->run_began) {
        session->runs++;
        session->spent += session->last_used - lease->run_began;
    }
    if (lease->sandbox->conversation.broken)
        end(lease->pool, session, LOST);
    drop_turn(lease->pool, session, session->turns);
}

static int cancel_by_id(sandpool_pool *pool, const struct tenant *tenant, const char *id, sandpool_error **error)
{
    HOLD(&pool->lock);
    struct session *session = NULL;
    TRY(find(pool, tenant, false, id, &session, error));
    cancel_run(session);
    return 0;
}

int pool_interrupt_session(sandpool_pool *pool, const struct tenant *tenant, const char *id, bool restart,
                           sandpool_error **error)
{
    TRY(cancel_by_id(pool, tenant, id, error));
    if (!restart)
        return 0;
    AUTO(lease_release) struct lease lease = {0};
    TRY(pool_lease_session(pool, tenant, id, NULL, -1, &lease, error));
    return sandbox_kill_processes(lease.sandbox, error);
}
