/* Taking a sandbox, which in a warm pool means waiting in its queue, and giving it back. */
#include "base/clock.h"
#include "base/units.h"
#include "pool/decide/growth.h"
#include "pool/decide/queue.h"
#include "pool/decide/shares.h"
#include "pool/lifecycle.h"
#include "pool/pool.h"
#include "pool/slots.h"

#include <poll.h>
#include <sys/eventfd.h>

static int wait_in_queue(sandpool_pool *pool, struct waiter *waiter, int cancel_fd, sandpool_error **error)
{
    AUTO(close_p) int wake_fd = waiter->wake_fd = eventfd(0, EFD_CLOEXEC);
    if (wake_fd < 0)
        return fail_errno(error, "cannot wait for a sandbox");
    int64_t limit = pool->roster.config->server.queue_timeout;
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
        if (ready == 0 && pool->roster.queue == waiter)
            slots_balance(pool);
    }
    return waiter->refusal ? fail_with(error, &waiter->refusal) : 0;
}

/* `returning` callers were given a sandbox that proved unfit, and keep their place. */
static int take_once(sandpool_pool *pool, const char *profile, struct waiter *waiter, bool returning, int cancel_fd,
                     sandpool_error **error)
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
    if (!returning)
        TRY(share_admit(&pool->roster, waiter, error));
    queue_join(&pool->roster, waiter);
    slots_balance(pool);
    int result = waiter->granted ? 0 : wait_in_queue(pool, waiter, cancel_fd, error);
    queue_leave(&pool->roster, waiter);
    sandpool_error_free(TAKE(waiter->refusal));
    return result;
}

static int take_slot(sandpool_pool *pool, const struct tenant *tenant, const char *profile, bool for_session,
                     int cancel_fd, struct slot **slot, sandpool_error **error)
{
    struct waiter waiter = {.tenant = tenant, .for_session = for_session, .since = clock_now()};
    TRY(take_once(pool, profile, &waiter, false, cancel_fd, error));
    while (!sandbox_await_scrub(waiter.granted->sandbox))
        TRY(take_once(pool, profile, &waiter, true, cancel_fd, error));
    metrics_observe(&pool->audit.metrics, METRIC_QUEUE_SECONDS, clock_now() - waiter.since, LABELS(profile));
    *slot = waiter.granted;
    return 0;
}

int pool_lease(sandpool_pool *pool, const struct tenant *tenant, const struct profile *profile,
               const struct watch *watch, struct lease *lease, sandpool_error **error)
{
    if (pool->warm) {
        struct slot *slot = NULL;
        TRY(take_slot(pool, tenant, profile->name, false, watch->cancel_fd, &slot, error));
        *lease = (struct lease){pool, slot->sandbox, slot->config, .slot = slot};
        return 0;
    }
    AUTO(image_free) struct image image = {0};
    TRY(pool_connect(pool, watch->cancel_fd, error));
    TRY(pool->backend->ops->find_image(pool->backend, profile, pool->roster.config->engine.pull, watch, &image, error));
    *lease = (struct lease){pool, .config = pool->roster.config};
    return sandbox_start(pool->backend, profile, &image, watch->cancel_fd, &lease->sandbox, error);
}

int pool_lease_for_session(sandpool_pool *pool, const struct tenant *tenant, const struct profile *profile,
                           int cancel_fd, struct lease *lease, sandpool_error **error)
{
    struct slot *slot = NULL;
    TRY(take_slot(pool, tenant, profile->name, true, cancel_fd, &slot, error));
    *lease = (struct lease){pool, slot->sandbox, slot->config, .slot = slot};
    return 0;
}

bool lease_is_stale(const struct lease *lease)
{
    HOLD(&lease->pool->lock);
    return slot_is_stale(lease->slot);
}

void lease_release(struct lease *lease)
{
    if (lease->slot) {
        HOLD(&lease->pool->lock);
        slot_return(lease->pool, lease->slot);
    } else {
        sandbox_destroy(lease->sandbox);
    }
    *lease = (struct lease){0};
}
