/* Who gets which sandbox, and when another is started. Callers are served in the order in which they came. */
#include "base/clock.h"
#include "base/units.h"
#include "pool/state.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/param.h>

enum {
    /* A start costs the host far more than a short run, so a caller first waits a little for a busy sandbox. */
    PATIENCE_MS = 100,
    /* More sandboxes than cores add nothing to short runs, so while the queue moves it waits longer still. */
    LONG_PATIENCE_MS = 500,
    MOST_STARTING = 4,
};

static void leave_queue(sandpool_pool *pool, struct waiter *waiter)
{
    struct waiter **link = &pool->queue;
    while (*link && *link != waiter)
        link = &(*link)->next;
    if (*link)
        *link = waiter->next;
}

/* A clean one, and of those the last used, so that the others age and the pool can shrink. */
static struct slot *find_idle(sandpool_pool *pool, const struct group *group)
{
    struct slot *clean = NULL;
    struct slot *scrubbing = NULL;
    for (struct slot *slot = pool->slots; slot; slot = slot->next) {
        if (slot->state != SLOT_IDLE || slot->group != group || (clean && slot->idle_since < clean->idle_since))
            continue;
        enum sandbox_condition condition = slot_is_stale(slot) ? SANDBOX_UNFIT : sandbox_condition(slot->sandbox);
        if (condition == SANDBOX_UNFIT)
            slot_retire(pool, slot);
        else if (condition == SANDBOX_FIT)
            clean = slot;
        else if (!scrubbing || slot->idle_since < scrubbing->idle_since)
            scrubbing = slot;
    }
    return clean ? clean : scrubbing;
}

static int64_t total(struct census census)
{
    return census.starting + census.idle + census.busy + census.held + census.retiring;
}

static int64_t waiting_for(const sandpool_pool *pool, const struct group *group, const struct waiter *until)
{
    int64_t count = 0;
    for (const struct waiter *waiter = pool->queue; waiter != until; waiter = waiter->next)
        count += !group || waiter->group == group;
    return count;
}

/* At the host's cap, a profile with callers takes the place of another's idle sandbox. If that one has callers too,
 * only a profile with nothing does, or the two would do little but swap. */
static bool make_room(sandpool_pool *pool, const struct group *group, bool has_nothing)
{
    struct census all = slots_count(pool, NULL);
    if (total(all) < pool->config->server.max_sandboxes)
        return true;
    for (struct slot *slot = pool->slots; slot && all.retiring == 0; slot = slot->next) {
        if (slot->group != group && slot->state == SLOT_IDLE &&
            (has_nothing || !waiting_for(pool, slot->group, NULL))) {
            slot_retire(pool, slot);
            break;
        }
    }
    return false;
}

static bool may_grow(const struct group *group, struct census census)
{
    return !group->removed && total(census) - census.retiring < group->profile->pool.max &&
           census.starting < (group->failures ? 1 : MOST_STARTING);
}

static void grow_for(sandpool_pool *pool, const struct waiter *waiter)
{
    struct group *group = waiter->group;
    struct census census = slots_count(pool, group);
    bool saturated = census.busy >= pool->cores && clock_now() - group->last_freed < PATIENCE_MS * 1000;
    bool impatient =
        census.busy == 0 || clock_now() - waiter->since >= (saturated ? LONG_PATIENCE_MS : PATIENCE_MS) * 1000;
    if (!impatient || !may_grow(group, census) || (census.busy > 0 && clock_now() < group->retry_at))
        return;
    if (waiting_for(pool, group, waiter) >= census.starting &&
        make_room(pool, group, census.busy + census.starting == 0))
        slot_start(pool, group);
}

static void serve_waiters(sandpool_pool *pool)
{
    for (struct waiter *waiter = pool->queue, *next = NULL; waiter; waiter = next) {
        next = waiter->next;
        if (!(waiter->granted = find_idle(pool, waiter->group))) {
            grow_for(pool, waiter);
            continue;
        }
        waiter->granted->state = waiter->for_session ? SLOT_HELD : SLOT_BUSY;
        leave_queue(pool, waiter);
        if (waiter->wake_fd >= 0)
            eventfd_write(waiter->wake_fd, 1);
    }
}

static void refill(sandpool_pool *pool, struct group *group)
{
    for (int i = 0; i < MOST_STARTING; i++) {
        struct census census = slots_count(pool, group);
        /* Sessions keep their sandboxes, so one more is kept ready beside them. */
        bool wanted = census.current < group->profile->pool.min ||
                      (group->profile->pool.min > 0 && census.starting + census.idle + census.busy == 0);
        if (!wanted || !may_grow(group, census) || clock_now() < group->retry_at ||
            total(slots_count(pool, NULL)) >= pool->config->server.max_sandboxes)
            return;
        slot_start(pool, group);
    }
}

void queue_balance(sandpool_pool *pool)
{
    if (pool->closing)
        return;
    serve_waiters(pool);
    for (struct group *group = pool->groups; group; group = group->next)
        refill(pool, group);
}

void queue_refuse(sandpool_pool *pool, const struct group *group, const sandpool_error *cause)
{
    for (struct waiter *waiter = pool->queue, *next = NULL; waiter; waiter = next) {
        next = waiter->next;
        if (waiter->group != group)
            continue;
        error_set(&waiter->refusal, sandpool_error_code(cause), "%s", sandpool_error_message(cause));
        leave_queue(pool, waiter);
        eventfd_write(waiter->wake_fd, 1);
    }
}

static int admit(sandpool_pool *pool, const struct waiter *waiter, sandpool_error **error)
{
    const struct server_settings *settings = &pool->config->server;
    int64_t sessions = slots_count(pool, NULL).held;
    int64_t own_sessions = slots_count(pool, waiter->group).held;
    for (const struct waiter *other = pool->queue; other; other = other->next) {
        sessions += other->for_session;
        own_sessions += other->for_session && other->group == waiter->group;
    }
    if (waiting_for(pool, NULL, NULL) >= settings->queue && slots_count(pool, waiter->group).idle == 0)
        return fail(error, SANDPOOL_E_BUSY, "the queue is full; try again shortly, or raise pool.max or server.queue");
    if (waiter->for_session && (sessions >= MAX(settings->max_sandboxes - settings->reserve, 1) ||
                                own_sessions >= MAX(waiter->group->profile->pool.max - settings->reserve, 1)))
        return fail(error, SANDPOOL_E_BUSY,
                    "sessions hold every sandbox but those reserved for one-shot runs; close one, "
                    "or raise pool.max or server.max_sandboxes");
    return 0;
}

static int wait_in_queue(sandpool_pool *pool, struct waiter *waiter, int cancel_fd, sandpool_error **error)
{
    AUTO(close_p) int wake_fd = waiter->wake_fd = eventfd(0, EFD_CLOEXEC);
    if (wake_fd < 0)
        return fail_errno(error, "cannot wait for a sandbox");
    int64_t limit = pool->config->server.queue_timeout;
    while (!waiter->granted && !waiter->refusal) {
        if (is_cancelled(cancel_fd))
            return fail_cancelled(error);
        if (clock_now() - waiter->since > limit * 1000)
            return fail(error, SANDPOOL_E_BUSY, "no sandbox came free within %s; try again, or raise pool.max",
                        show_duration(limit).text);
        struct pollfd polls[] = {{.fd = wake_fd, .events = POLLIN}, {.fd = cancel_fd, .events = POLLIN}};
        pthread_mutex_unlock(&pool->lock);
        int ready = poll(polls, COUNT(polls), PATIENCE_MS);
        pthread_mutex_lock(&pool->lock);
        if (ready == 0 && pool->queue == waiter)
            queue_balance(pool);
    }
    return waiter->refusal ? fail_with(error, &waiter->refusal) : 0;
}

/* `returning` callers were given a sandbox that proved unfit, and keep their place. */
static int take_once(sandpool_pool *pool, const char *profile, struct waiter *waiter, bool returning, int cancel_fd,
                     sandpool_error **error)
{
    HOLD(&pool->lock);
    if (returning)
        slot_retire(pool, TAKE(waiter->granted));
    waiter->group = group_named(pool, profile);
    waiter->wake_fd = -1;
    if (!waiter->group || waiter->group->removed)
        return fail(error, SANDPOOL_E_INVALID, "the config no longer has the profile '%s'", profile);
    if (!returning)
        TRY(admit(pool, waiter, error));
    struct waiter **link = &pool->queue;
    while (*link && (*link)->since <= waiter->since)
        link = &(*link)->next;
    waiter->next = *link;
    *link = waiter;
    queue_balance(pool);
    int result = waiter->granted ? 0 : wait_in_queue(pool, waiter, cancel_fd, error);
    leave_queue(pool, waiter);
    sandpool_error_free(TAKE(waiter->refusal));
    return result;
}

int queue_take(sandpool_pool *pool, const char *profile, bool for_session, int cancel_fd, struct slot **slot,
               sandpool_error **error)
{
    struct waiter waiter = {.for_session = for_session, .since = clock_now()};
    TRY(take_once(pool, profile, &waiter, false, cancel_fd, error));
    while (!sandbox_await_scrub(waiter.granted->sandbox))
        TRY(take_once(pool, profile, &waiter, true, cancel_fd, error));
    *slot = waiter.granted;
    return 0;
}
