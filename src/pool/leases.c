/* Taking a sandbox, which in a warm pool means waiting in its queue, and giving it back. */
#include "base/clock.h"
#include "pool/decide/growth.h"
#include "pool/decide/queue.h"
#include "pool/decide/shares.h"
#include "pool/lifecycle.h"
#include "pool/pool.h"
#include "pool/slots.h"
#include "pool/trips.h"
#include "pool/waiting.h"

#include <sys/eventfd.h>

static int wait_in_queue(sandpool_pool *pool, struct waiter *waiter, int cancel_fd, sandpool_error **error)
{
    AUTO(close_p) int wake_fd = waiter->wake_fd = eventfd(0, EFD_CLOEXEC);
    if (wake_fd < 0)
        return fail_errno(error, "cannot wait for a sandbox");
    const struct waiting waiting = {waiter->since, pool->roster.config->server.queue_timeout, wake_fd, cancel_fd};
    while (!waiter->granted && !waiter->refusal) {
        int was_woken = waiting_sleep(pool, &waiting, error);
        TRY(was_woken);
        if (!was_woken && pool->roster.queue == waiter)
            slots_balance(pool);
    }
    return waiter->refusal ? fail_with(error, &waiter->refusal) : 0;
}

/* `returning` callers were given a sandbox that proved unfit, and keep their place. */
static int take_once(sandpool_pool *pool, const char *profile, struct waiter *waiter, bool returning, int cancel_fd,
                     struct shortage *shortage, sandpool_error **error)
{
    HOLD(&pool->lock);
    if (returning) {
        slot_retire(TAKE(waiter->granted));
        slots_carry_out(pool);
    }
    waiter->group = group_named(&pool->roster, profile);
    waiter->wake_fd = -1;
    if (!waiter->group || waiter->group->removed)
        return fail(error, SANDPOOL_E_INVALID, "the config no longer has the profile '%s'", profile);
    if (waiter->group->profile->offload.provider)
        return fail(error, SANDPOOL_E_BUSY, CONFIG_CHANGED_MESSAGE);
    if (!returning)
        TRY(share_admit(&pool->roster, waiter, shortage, error));
    queue_join(&pool->roster, waiter);
    slots_balance(pool);
    int result = waiter->granted ? 0 : wait_in_queue(pool, waiter, cancel_fd, error);
    queue_leave(&pool->roster, waiter);
    sandpool_error_free(TAKE(waiter->refusal));
    return result;
}

static int take_slot(sandpool_pool *pool, struct waiter waiter, const char *profile, int cancel_fd,
                     struct shortage *shortage, struct lease *lease, sandpool_error **error)
{
    waiter.since = clock_now();
    TRY(take_once(pool, profile, &waiter, false, cancel_fd, shortage, error));
    while (!sandbox_await_scrub(waiter.granted->sandbox))
        TRY(take_once(pool, profile, &waiter, true, cancel_fd, shortage, error));
    metrics_observe(&pool->audit.metrics, METRIC_QUEUE_SECONDS, clock_now() - waiter.since, LABELS(profile));
    *lease = (struct lease){pool, waiter.granted->sandbox, waiter.granted->config, .slot = waiter.granted};
    return 0;
}

int64_t lease_identity(const struct lease *lease)
{
    return lease->slot ? lease->slot->born : 0;
}

static int lease_cold(sandpool_pool *pool, struct run_wish wish, struct lease *lease, sandpool_error **error)
{
    const struct watch *watch = wish.watch;
    AUTO(image_free) struct image image = {0};
    TRY(pool_connect(pool, watch->cancel_fd, error));
    TRY(pool->backend->ops->find_image(pool->backend, wish.profile, pool->roster.config->engine.pull, watch, &image,
                                       error));
    *lease = (struct lease){pool, .config = pool->roster.config};
    return sandbox_start(pool->backend, wish.profile, &image, watch->cancel_fd, &lease->sandbox, error);
}

int pool_lease(sandpool_pool *pool, struct run_wish wish, struct lease *lease, sandpool_error **error)
{
    const struct trip_wish away = {wish.tenant, wish.profile->name, clock_now(), .cancel_fd = wish.watch->cancel_fd};
    if (wish.profile->offload.provider)
        return trip_begin(pool, away, lease, error);
    if (!pool->warm)
        return lease_cold(pool, wish, lease, error);
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    int result = take_slot(pool, (struct waiter){.tenant = wish.tenant, .avoids = wish.avoids}, wish.profile->name,
                           wish.watch->cancel_fd, &(struct shortage){0}, lease, &cause);
    if (result == SANDPOOL_E_BUSY && wish.may_overflow)
        return trip_begin(pool, away, lease, error);
    return result < 0 ? fail_with(error, &cause) : 0;
}

int pool_lease_for_session(sandpool_pool *pool, struct session_wish wish, struct lease *lease,
                           struct shortage *shortage, sandpool_error **error)
{
    if (wish.profile->offload.provider)
        return trip_begin(pool, (struct trip_wish){wish.tenant, wish.profile->name, clock_now(), wish.cancel_fd, true},
                          lease, error);
    const struct waiter waiter = {.tenant = wish.tenant,
                                  .for_session = true,
                                  .is_durable = wish.is_durable,
                                  .may_borrow = wish.may_borrow,
                                  .may_use_reserve = wish.may_use_reserve};
    return take_slot(pool, waiter, wish.profile->name, wish.cancel_fd, shortage, lease, error);
}

struct shortage pool_find_starved(sandpool_pool *pool)
{
    HOLD(&pool->lock);
    return share_find_starved(&pool->roster, clock_now());
}

enum yielding lease_yielding(const struct lease *lease, const struct shortage *shortage)
{
    HOLD(&lease->pool->lock);
    return share_yielding(&lease->pool->roster, lease->slot, shortage);
}

void lease_mark_durable(const struct lease *lease)
{
    HOLD(&lease->pool->lock);
    lease->slot->is_durable = true;
}

void pool_note_other_daemons(sandpool_pool *pool, int64_t count, struct buffer *sessions)
{
    HOLD(&pool->lock);
    const struct buffer old = pool->roster.elsewhere;
    pool->roster.other_daemons = count;
    pool->roster.elsewhere = *sessions;
    *sessions = old;
}

bool lease_is_stale(const struct lease *lease)
{
    HOLD(&lease->pool->lock);
    return lease->slot ? slot_is_stale(lease->slot) : lease->config != lease->pool->roster.config;
}

void lease_release(struct lease *lease)
{
    if (lease->slot) {
        HOLD(&lease->pool->lock);
        slot_return(lease->pool, lease->slot);
    } else if (lease->trip) {
        trip_end(lease->pool, lease->trip);
    } else {
        sandbox_destroy(lease->sandbox);
    }
    *lease = (struct lease){0};
}
