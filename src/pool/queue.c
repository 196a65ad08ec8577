/* Who gets which sandbox, and when another is started. Callers are served in the order in which they came. */
#include "base/clock.h"
#include "base/units.h"
#include "pool/state.h"

#include <poll.h>
#include <sys/eventfd.h>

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
static struct slot *find_idle(sandpool_pool *pool, const struct waiter *waiter)
{
    struct slot *clean = NULL;
    struct slot *scrubbing = NULL;
    struct slot *fresh = NULL;
    for (struct slot *slot = pool->slots; slot; slot = slot->next) {
        if (slot->state != SLOT_IDLE || !slot_may_serve(slot, waiter) ||
            (clean && slot->idle_since < clean->idle_since))
            continue;
        enum sandbox_condition condition = slot_is_stale(slot) ? SANDBOX_UNFIT : sandbox_condition(slot->sandbox);
        if (condition == SANDBOX_UNFIT)
            slot_retire(pool, slot);
        else if (!slot->claimed && pool->config->tenant_count > 0)
            fresh = slot; /* the only kind that another tenant could use, so it is taken last */
        else if (condition == SANDBOX_FIT)
            clean = slot;
        else if (!scrubbing || slot->idle_since < scrubbing->idle_since)
            scrubbing = slot;
    }
    return clean ? clean : scrubbing ? scrubbing : fresh;
}

int64_t queue_length(const sandpool_pool *pool, const struct group *group)
{
    int64_t count = 0;
    for (const struct waiter *waiter = pool->queue; waiter; waiter = waiter->next)
        count += !group || waiter->group == group;
    return count;
}

static bool is_awaited(const sandpool_pool *pool, const struct slot *slot)
{
    const struct waiter *waiter = pool->queue;
    while (waiter && !slot_may_serve(slot, waiter))
        waiter = waiter->next;
    return waiter;
}

static bool host_is_full(const sandpool_pool *pool)
{
    struct census all = slots_count(pool, NULL);
    return census_serving(all) + all.retiring >= pool->config->server.max_sandboxes;
}

/* At a cap, a caller takes the place of an idle sandbox that it cannot use. If that one has callers too, only a caller
 * with nothing does, or the two would do little but swap. */
static bool make_room(sandpool_pool *pool, const struct waiter *waiter, bool has_nothing)
{
    bool group_is_full = census_serving(slots_count(pool, waiter->group)) >= waiter->group->profile->pool.max;
    if (!group_is_full && !host_is_full(pool))
        return true;
    bool room_is_coming = !group_is_full && slots_count(pool, NULL).retiring > 0;
    for (struct slot *slot = pool->slots; slot && !room_is_coming; slot = slot->next) {
        if (slot->state == SLOT_IDLE && !slot_may_serve(slot, waiter) &&
            (!group_is_full || slot->group == waiter->group) && (has_nothing || !is_awaited(pool, slot))) {
            slot_retire(pool, slot);
            break;
        }
    }
    return false;
}

static bool may_start_another(const struct group *group, struct census census)
{
    return !group->removed && census.starting < (group->failures ? 1 : MOST_STARTING);
}

static void grow_for(sandpool_pool *pool, const struct waiter *waiter)
{
    struct group *group = waiter->group;
    struct census census = slots_count(pool, group);
    int64_t own_busy = slots_count_of(pool, group, waiter->tenant).busy;
    bool saturated = census.busy >= pool->cores && clock_now() - group->last_freed < PATIENCE_MS * 1000;
    bool impatient =
        own_busy == 0 || clock_now() - waiter->since >= (saturated ? LONG_PATIENCE_MS : PATIENCE_MS) * 1000;
    if (!impatient || !may_start_another(group, census) || (own_busy > 0 && clock_now() < group->retry_at))
        return;
    int64_t ahead = 0;
    for (const struct waiter *other = pool->queue; other != waiter && ahead < census.starting; other = other->next)
        ahead += other->group == group && !other->at_its_share;
    if (ahead == census.starting && make_room(pool, waiter, own_busy + census.starting == 0))
        slot_start(pool, group);
}

static void serve_waiters(sandpool_pool *pool)
{
    for (struct waiter *waiter = pool->queue, *next = NULL; waiter; waiter = next) {
        next = waiter->next;
        if ((waiter->at_its_share = share_is_used_up(pool, waiter)))
            continue;
        struct slot *slot = waiter->granted = find_idle(pool, waiter);
        if (!slot) {
            grow_for(pool, waiter);
            continue;
        }
        slot->state = waiter->for_session ? SLOT_HELD : SLOT_BUSY;
        slot->claimed = true;
        slot->tenant = tenant_name_of(waiter->tenant);
        leave_queue(pool, waiter);
        if (waiter->wake_fd >= 0)
            eventfd_write(waiter->wake_fd, 1);
    }
}

static void refill(sandpool_pool *pool, struct group *group)
{
    for (int i = 0; i < MOST_STARTING; i++) {
        struct census census = slots_count(pool, group);
        /* Sessions and tenants keep their sandboxes, so one more is kept ready beside them. */
        int64_t spare = pool->config->tenant_count > 0 ? census.fresh : census.starting + census.idle + census.busy;
        const struct pool_settings *settings = &group->profile->pool;
        bool wanted = census.current < settings->min || (settings->min > 0 && spare == 0);
        if (!wanted || !may_start_another(group, census) || census_serving(census) >= settings->max ||
            clock_now() < group->retry_at || host_is_full(pool))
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
        fail_like(&waiter->refusal, cause);
        leave_queue(pool, waiter);
        eventfd_write(waiter->wake_fd, 1);
    }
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
        TRY(share_admit(pool, waiter, error));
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

int queue_take(sandpool_pool *pool, const struct tenant *tenant, const char *profile, bool for_session, int cancel_fd,
               struct slot **slot, sandpool_error **error)
{
    struct waiter waiter = {.tenant = tenant, .for_session = for_session, .since = clock_now()};
    TRY(take_once(pool, profile, &waiter, false, cancel_fd, error));
    while (!sandbox_await_scrub(waiter.granted->sandbox))
        TRY(take_once(pool, profile, &waiter, true, cancel_fd, error));
    metrics_observe(&pool->audit.metrics, METRIC_QUEUE_SECONDS, clock_now() - waiter.since, LABELS(profile));
    *slot = waiter.granted;
    return 0;
}
