#include "session/expiry.h"

#include "base/clock.h"
#include "base/thread.h"
#include "sandbox/python.h"
#include "session/claims.h"
#include "session/facts.h"
#include "session/places.h"
#include "session/records.h"
#include "session/saving.h"

enum {
    TEND_EVERY_MS = 1000,
    HURRY_MS = 10,
    MOST_AT_ONCE = 16, /* begun in one round, and under way while the daemon stops */
    LAST_TRIES = 3,
    FIRST_COLLECTION_MS = 60000,
    COLLECT_EVERY_MS = 3600000,
};

enum duty_kind { NOTHING, END, ABANDON, PARK_IDLE, PARK, PAUSE, CHECKPOINT, UNLOAD, COLLECT, COMPARE_NOTES };

struct duty {
    enum duty_kind kind;
    const char *reason;
};

/* Work that may block, on a thread of its own. */
struct chore {
    struct chore *next;
    sandpool_pool *pool;
    struct session *session; /* held; NULL for the last two kinds */
    struct duty what;
    pthread_t thread;
    atomic_bool is_done;
};

static const char *reason_to_leave(struct session *session)
{
    if (session->table->is_closing || (session->is_durable && session->table->is_leaving))
        return "the pool closed";
    if (*session->tenant.text && !pool_has_tenant(session->pool, session->tenant.text))
        return "its tenant was removed";
    if (session->stale_since && clock_now() - session->stale_since >= session->access.profile->rotation.drain * 1000)
        return "its sandbox was rotated, and rotation.drain ran out";
    return NULL;
}

static const char *reason_of_idleness(const struct session *session)
{
    if (session->is_durable && session->stale_since && !session->turns && session_is_idle(session, 0))
        return "its sandbox was rotated";
    if ((session->life_end && !session->is_paused) || (session->holds > 0 && !session->is_paused) ||
        clock_now() - session->last_used <= session->idle_ms * 1000)
        return NULL;
    return session->idle_ms < session->access.profile->session.idle
               ? "it was idle for longer than it had asked to be kept"
               : "it was idle for longer than session.idle";
}

static bool needs_checkpoint(struct session *session)
{
    if (!session->used_since && !session->is_paused && (session->running > 0 || session->processes_seen > 0))
        session->used_since = clock_now();
    return session->is_durable && session->used_since &&
           clock_now() - session->used_since >=
               (session->access.profile->session.checkpoint_every - TEND_EVERY_MS) * 1000;
}

static bool may_unload(const struct session *session)
{
    int64_t after = session->access.profile->python.unload_after;
    return after && !session->turns && clock_now() - session->last_used >= after * 1000 &&
           python_may_unload(session->lease.sandbox);
}

static struct duty judge(struct session *session)
{
    if (!session->stale_since && lease_is_stale(&session->lease))
        session->stale_since = clock_now();
    if (session->running > 0 && !session->is_paused)
        session->last_used = clock_now();
    bool is_last_chance = session->table->is_leaving;
    bool may_save = is_last_chance || clock_now() >= session->retry_at;
    const char *reason = reason_to_leave(session);
    if (reason && !session->is_durable)
        return (struct duty){END, reason};
    if (reason && may_save)
        return (struct duty){is_last_chance && session->last_tries++ >= LAST_TRIES ? ABANDON : PARK, reason};
    int64_t expiry = session->is_paused ? keyed_expiry(&session->keyed) : 0;
    if (expiry && clock_wall_ms() >= expiry)
        return (struct duty){END, "it was paused for longer than it had asked to be kept"};
    if (session->life_end && !session->is_paused && clock_now() >= session->life_end)
        return (struct duty){!session->keyed.rules.pauses_at_end ? END
                             : may_save                          ? PAUSE
                                                                 : NOTHING,
                             "its timeout has passed"};
    if ((reason = reason_of_idleness(session)) && may_save)
        return (struct duty){session->is_durable ? PARK_IDLE : END, reason};
    if (!session->turns && sandbox_condition(session->lease.sandbox) == SANDBOX_UNFIT)
        return (struct duty){ABANDON, SANDBOX_LOST};
    return (struct duty){may_save && needs_checkpoint(session) ? CHECKPOINT
                         : may_unload(session)                 ? UNLOAD
                                                               : NOTHING,
                         NULL};
}

static bool goes(enum duty_kind kind)
{
    return kind == END || kind == ABANDON || kind == PARK || kind == PAUSE;
}

static void do_in_turn(struct session *session, struct duty what)
{
    const struct caller caller = session_as_caller(session);
    AUTO(turn_end) struct session_turn turn = {0};
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    if (turn_wait_for_upkeep(session, what.kind == PAUSE ? TURN_URGENT : TURN_UPKEEP, -1, &turn, NULL) <= 0)
        return;
    struct sandbox *sandbox = session->lease.sandbox;
    if (what.kind == UNLOAD && python_may_unload(sandbox))
        python_unload(sandbox, NULL);
    if (what.kind == PAUSE)
        record_outcome(&caller, (struct session_record){"pause", .reason = what.reason},
                       turn_pause(&turn, session->keyed.rules.keeps_only_files, &cause), &cause, NULL);
    int has_written = what.kind == CHECKPOINT ? turn_checkpoint(&turn, &cause) : 0;
    if (has_written)
        record_outcome(&caller, (struct session_record){.action = "checkpoint"}, has_written, &cause, NULL);
}

static void do_for_session(struct session *session, struct duty what)
{
    const struct caller caller = session_as_caller(session);
    if (what.kind == ABANDON && session->table->is_leaving)
        watch_report(pool_watch(session->pool), "session %.8s... was not parked, and goes back to its last checkpoint",
                     session->id.text);
    if (what.kind == END)
        session_expire(session, what.reason);
    else if (what.kind == ABANDON)
        session_abandon(session, what.reason);
    else if (what.kind == PARK || what.kind == PARK_IDLE)
        session_park(&caller, session, what.kind == PARK ? PARK_AT_ONCE : PARK_IF_IDLE, what.reason, NULL);
    else
        do_in_turn(session, what);
    pthread_mutex_lock(&session->table->lock);
    session->chores--;
    session->is_going &= !goes(what.kind);
    pthread_mutex_unlock(&session->table->lock);
    session_let_go(session);
}

static int keep_if_live(void *pool, const struct manifest *manifest, sandpool_error **error)
{
    (void)error;
    struct sessions *table = pool_sessions(pool);
    AUTO(config_release_p) const sandpool_config *config = pool_hold_config(pool);
    pthread_mutex_lock(&table->lock);
    bool is_live = session_with_id(table, manifest->id.text);
    pthread_mutex_unlock(&table->lock);
    if (!is_live)
        record_session(
            &(struct caller){pool, config_tenant(config, manifest->tenant.text), manifest->id.text, .cancel_fd = -1},
            (struct session_record){"end", .reason = "it was parked for longer than it is kept"}, NULL);
    return is_live;
}

int expiry_collect(sandpool_pool *pool, struct collected *collected, sandpool_error **error)
{
    struct sessions *table = pool_sessions(pool);
    AUTO(config_release_p) const sandpool_config *config = pool_hold_config(pool);
    return store_collect(table->store, config->store.retention, &table->is_leaving, keep_if_live, pool, collected,
                         error);
}

static void *do_chore(void *context)
{
    struct chore *chore = context;
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    if (chore->session)
        do_for_session(chore->session, chore->what);
    else if (chore->what.kind == COMPARE_NOTES)
        places_compare_notes(chore->pool, NULL);
    else if (expiry_collect(chore->pool, &(struct collected){0}, &cause) < 0)
        watch_report(pool_watch(chore->pool), "the store was not cleared: %s", sandpool_error_message(cause));
    chore->is_done = true;
    return NULL;
}

/* Under the lock. With no thread to be had, a session's is done here, and that lets go of the lock. Gives whether it
 * was. */
static bool begin_chore(sandpool_pool *pool, struct chore **chores, struct session *session, struct duty what)
{
    bool is_quick = session && !session->is_durable && what.kind != UNLOAD;
    struct chore *chore = is_quick ? NULL : malloc(sizeof *chore);
    if (session) {
        session->holds++;
        session->chores++;
        session->is_going |= goes(what.kind);
    }
    if (chore)
        *chore = (struct chore){*chores, pool, session, .what = what};
    if (chore && thread_start(do_chore, chore, &chore->thread)) {
        *chores = chore;
        return false;
    }
    free(chore);
    if (!session)
        return false;
    pthread_mutex_unlock(&pool_sessions(pool)->lock);
    do_for_session(session, what);
    pthread_mutex_lock(&pool_sessions(pool)->lock);
    return true;
}

/* Gives how many are left of that kind, or with NOTHING of any. */
static size_t reap_chores(struct chore **link, enum duty_kind kind)
{
    size_t left = 0;
    while (*link) {
        struct chore *chore = *link;
        if (!chore->is_done) {
            left += kind == NOTHING || chore->what.kind == kind;
            link = &chore->next;
            continue;
        }
        pthread_join(chore->thread, NULL);
        *link = chore->next;
        free(chore);
    }
    return left;
}

static void tend_sessions(sandpool_pool *pool, struct chore **chores)
{
    struct sessions *table = pool_sessions(pool);
    size_t begun = table->is_leaving ? reap_chores(chores, PARK) : 0;
    for (struct session *session = table->first; session && begun < MOST_AT_ONCE;) {
        /* A checkpoint may be waiting for a long run, which must not put off the session's end. */
        struct duty what = session->is_open && !session->is_going ? judge(session) : (struct duty){NOTHING, NULL};
        if (what.kind == NOTHING || (session->chores > 0 && !goes(what.kind))) {
            session = session->next;
            continue;
        }
        bool has_let_go = begin_chore(pool, chores, session, what);
        begun += !has_let_go || what.kind != END;
        session = has_let_go ? table->first : session->next;
    }
}

static void help_the_starved(sandpool_pool *pool, struct chore **chores)
{
    const struct shortage shortage = pool_find_starved(pool);
    bool must_go = false;
    struct session *chosen =
        shortage.exists ? places_choose(pool_sessions(pool), &shortage, &must_go, &(bool){false}) : NULL;
    if (chosen)
        begin_chore(pool, chores, chosen, (struct duty){must_go ? PARK : PARK_IDLE, PLACE_NEEDED});
}

static bool has_open_sessions(const struct sessions *table, bool only_durable)
{
    for (const struct session *each = table->first; each; each = each->next)
        if (only_durable ? each->is_durable : each->is_open)
            return true;
    return false;
}

static void *tend(void *context)
{
    sandpool_pool *pool = context;
    struct sessions *table = pool_sessions(pool);
    struct chore *chores = NULL;
    int64_t collect_at = clock_after_ms(FIRST_COLLECTION_MS);
    HOLD(&table->lock);
    while (reap_chores(&chores, NOTHING) > 0 || !table->is_closing || has_open_sessions(table, false)) {
        if (!table->is_leaving && table->store->config->store.shared_limits && reap_chores(&chores, COMPARE_NOTES) == 0)
            begin_chore(pool, &chores, NULL, (struct duty){COMPARE_NOTES, NULL});
        if (!table->is_leaving && clock_now() >= collect_at) {
            collect_at = clock_after_ms(COLLECT_EVERY_MS);
            begin_chore(pool, &chores, NULL, (struct duty){COLLECT, NULL});
        }
        if (atomic_exchange(&table->store->has_met_wrong_key, false))
            watch_report(pool_watch(pool), "the store holds sessions or snapshots that store.key_file does not open; "
                                           "they are kept, but not listed, until it has their key or the line 'none'");
        condition_wait(&table->closing, &table->lock, clock_after_ms(table->is_leaving ? HURRY_MS : TEND_EVERY_MS));
        tend_sessions(pool, &chores);
        help_the_starved(pool, &chores);
    }
    return NULL;
}

int expiry_start(sandpool_pool *pool, sandpool_error **error)
{
    struct sessions *table = pool_sessions(pool);
    if (table->has_tender)
        return 0;
    AUTO(config_release_p) const sandpool_config *config = pool_hold_config(pool);
    if (!table->endings && !(table->endings = calloc(REMEMBERED_ENDINGS, sizeof *table->endings)))
        return fail_memory(error);
    TRY(table->store ? 0 : store_new(config, pool_name(pool), &table->store, error));
    if ((table->has_tender = thread_start(tend, pool, &table->tender)))
        return 0;
    errno = EAGAIN;
    return fail_errno(error, "cannot open a session");
}

void expiry_park_all(struct sessions *table)
{
    HOLD(&table->lock);
    table->is_leaving = true;
    pthread_cond_signal(&table->closing);
    while (has_open_sessions(table, true))
        sessions_wait(table, TEND_EVERY_MS);
}

void expiry_end_all(struct sessions *table)
{
    pthread_mutex_lock(&table->lock);
    table->is_leaving = table->is_closing = true;
    pthread_cond_signal(&table->closing);
    pthread_mutex_unlock(&table->lock);
    if (table->has_tender)
        pthread_join(table->tender, NULL);
}
