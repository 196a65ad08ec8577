/* A pool's life, and its leases. */
#include "base/clock.h"
#include "pool/state.h"

#include <poll.h>
#include <sys/eventfd.h>

enum { TEND_EVERY_MS = 1000 };

int pool_open(const sandpool_config *config, struct sessions *sessions, sandpool_pool **pool, sandpool_error **error)
{
    if (sodium_init() < 0)
        return fail(error, SANDPOOL_E_SYSTEM, "cannot start libsodium");
    sandpool_pool *made = malloc(sizeof *made);
    if (!made)
        return fail_memory(error);
    *made = (sandpool_pool){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .connecting = PTHREAD_MUTEX_INITIALIZER,
        .rotating = PTHREAD_MUTEX_INITIALIZER,
        .config = config_hold(config),
        .newest = config_hold(config),
        .sessions = sessions,
        .watch.cancel_fd = -1,
        .audit = AUDIT_INITIALIZER,
        .cores = sysconf(_SC_NPROCESSORS_ONLN),
    };
    condition_init(&made->changed);
    snprintf(made->instance, sizeof made->instance, "%s", id_random().text);
    *pool = made;
    return 0;
}

void pool_wait(sandpool_pool *pool, int64_t milliseconds)
{
    condition_wait(&pool->changed, &pool->lock, clock_after_ms(milliseconds));
}

struct sessions *pool_sessions(sandpool_pool *pool)
{
    return pool->sessions;
}

bool pool_is_warm(sandpool_pool *pool)
{
    return pool->warm;
}

bool pool_has_tenant(sandpool_pool *pool, const char *name)
{
    HOLD(&pool->lock);
    return config_tenant(pool->newest, name);
}

/* Without the lock. */
static int pool_connect(sandpool_pool *pool, int cancel_fd, sandpool_error **error)
{
    HOLD(&pool->connecting);
    /* This is before any reload, so it is the config that the caller keeps for as long as the pool. */
    return pool->backend ? 0 : backend_open(pool->config, pool->instance, cancel_fd, &pool->backend, error);
}

const sandpool_config *pool_hold_config(sandpool_pool *pool)
{
    HOLD(&pool->lock);
    return config_hold(pool->config);
}

struct audit *pool_audit(sandpool_pool *pool)
{
    return &pool->audit;
}

int pool_record(sandpool_pool *pool, const struct tenant *tenant, struct audit_record *record, sandpool_error **error)
{
    AUTO(config_release_p) const sandpool_config *config = pool_hold_config(pool);
    return audit_write(&pool->audit, config, tenant, record, error);
}

const struct tenant *pool_tenant_of_token(sandpool_pool *pool, const sandpool_config *config, const char *token)
{
    pthread_mutex_lock(&pool->lock);
    AUTO(config_release_p) const sandpool_config *newest = config_hold(pool->newest);
    pthread_mutex_unlock(&pool->lock);
    const struct tenant *tenant = config_tenant_of_token(config, token);
    return newest == config || tenant_equal(tenant, config_tenant_of_token(newest, token)) ? tenant : NULL;
}

int pool_need_profile(const sandpool_config *config, const struct tenant *tenant, const char *name,
                      const struct profile **profile, sandpool_error **error)
{
    const struct texts *allowed = tenant && tenant->profiles.items ? &tenant->profiles : NULL;
    if (!name && allowed && allowed->count > 0 && !texts_hold(allowed, "default"))
        name = allowed->items[0];
    if (!allowed || texts_hold(allowed, name ? name : "default"))
        return config_need_profile(config, name, profile, error);
    AUTO(buffer_free) struct buffer names = {0};
    for (size_t i = 0; i < allowed->count; i++)
        buffer_append_listed(&names, allowed->items[i]);
    return fail(error, SANDPOOL_E_DENIED, "tenant '%s' may not use the profile '%.80s'; it may use: %s", tenant->name,
                name ? name : "default", names.size ? names.data : "none");
}

static void retire_unwanted(sandpool_pool *pool)
{
    for (struct slot *slot = pool->slots; slot; slot = slot->next) {
        if (slot->state != SLOT_IDLE)
            continue;
        const struct pool_settings *settings = &slot->group->profile->pool;
        struct census census = slots_count(pool, slot->group);
        bool surplus = census.current > settings->min && clock_now() - slot->idle_since > settings->idle * 1000 &&
                       (census.held == 0 || census.idle > 1);
        surplus &= slot->claimed || census.fresh > 1 || settings->min == 0 || pool->config->tenant_count == 0;
        if (pool->closing || surplus || slot_is_stale(slot) || sandbox_condition(slot->sandbox) == SANDBOX_UNFIT)
            slot_retire(pool, slot);
    }
}

/* Each holds the last config that had its profile. */
static void forget_removed_groups(sandpool_pool *pool)
{
    for (struct group **link = &pool->groups; *link && !pool->rotation_running;) {
        struct census census = slots_count(pool, *link);
        if ((*link)->removed && census_serving(census) + census.retiring == 0)
            group_remove(link);
        else
            link = &(*link)->next;
    }
}

static void tend(sandpool_pool *pool, void *unused)
{
    (void)unused;
    HOLD(&pool->lock);
    for (time_t checked = time(NULL), now = checked; !pool->closing; checked = now, now = time(NULL)) {
        retire_unwanted(pool);
        forget_removed_groups(pool);
        rotation_tend(pool, checked, now);
        queue_balance(pool);
        for (int64_t next = clock_after_ms(TEND_EVERY_MS); !pool->closing && clock_now() < next;)
            pool_wait(pool, clock_ms_until(next));
    }
}

/* On a thread of its own, since a disk may take long. */
static void sync_audit(sandpool_pool *pool, void *unused)
{
    (void)unused;
    while (poll(&(struct pollfd){.fd = pool->watch.cancel_fd, .events = POLLIN}, 1, TEND_EVERY_MS) <= 0) {
        AUTO(config_release_p) const sandpool_config *config = pool_hold_config(pool);
        audit_sync(&pool->audit, config);
    }
}

int pool_warm(sandpool_pool *pool, const struct warm_options *options, sandpool_error **error)
{
    if (pool->warm || (pool->backend && options->instance))
        return fail(error, SANDPOOL_E_INVALID, "the pool is already in use");
    if (options->instance)
        snprintf(pool->instance, sizeof pool->instance, "%s", options->instance);
    TRY(pool_connect(pool, -1, error));
    if (options->instance)
        TRY(pool->backend->ops->sweep(pool->backend, error));

    HOLD(&pool->lock);
    close_p(&pool->watch.cancel_fd);
    pool->watch = (struct watch){eventfd(0, EFD_CLOEXEC), options->report, options->context};
    if (pool->watch.cancel_fd < 0)
        return fail_errno(error, "cannot start the pool");
    for (size_t i = 0; i < pool->config->profile_count; i++)
        if (!group_named(pool, pool->config->profiles[i].name) && !group_add(pool, &pool->config->profiles[i]))
            return fail_memory(error);
    pool->warm = worker_start(pool, sync_audit, NULL) && worker_start(pool, tend, NULL);
    return pool->warm ? 0 : fail_memory(error);
}

int sandpool_pool_warm(sandpool_pool *pool, sandpool_error **error)
{
    return pool_warm(pool, &(struct warm_options){0}, error);
}

void pool_stop_starting(sandpool_pool *pool)
{
    HOLD(&pool->lock);
    pool->closing = true;
    if (pool->watch.cancel_fd >= 0)
        eventfd_write(pool->watch.cancel_fd, 1);
    pthread_cond_broadcast(&pool->changed);
}

static void wind_down(sandpool_pool *pool)
{
    pool_stop_starting(pool);
    HOLD(&pool->lock);
    while (pool->slots || pool->workers > 0) {
        retire_unwanted(pool);
        pool_wait(pool, 50);
    }
}

void pool_close(sandpool_pool *pool)
{
    wind_down(pool);
    worker_join(pool->last_worker);
    audit_sync(&pool->audit, pool->config);
    metrics_free(&pool->audit.metrics);
    buffer_free(&pool->paces);
    if (pool->backend)
        pool->backend->ops->close(pool->backend);
    while (pool->groups)
        group_remove(&pool->groups);
    config_release(pool->config);
    config_release(pool->newest);
    close_p(&pool->watch.cancel_fd);
    pthread_cond_destroy(&pool->changed);
    free(pool);
}

int pool_lease(sandpool_pool *pool, const struct tenant *tenant, const struct profile *profile,
               const struct watch *watch, struct lease *lease, sandpool_error **error)
{
    if (pool->warm) {
        struct slot *slot = NULL;
        TRY(queue_take(pool, tenant, profile->name, false, watch->cancel_fd, &slot, error));
        *lease = (struct lease){pool, slot->sandbox, slot->config, .slot = slot};
        return 0;
    }
    AUTO(image_free) struct image image = {0};
    TRY(pool_connect(pool, watch->cancel_fd, error));
    TRY(pool->backend->ops->find_image(pool->backend, profile, pool->config->engine.pull, watch, &image, error));
    *lease = (struct lease){pool, .config = pool->config};
    return sandbox_start(pool->backend, profile, &image, watch->cancel_fd, &lease->sandbox, error);
}

int pool_lease_for_session(sandpool_pool *pool, const struct tenant *tenant, const struct profile *profile,
                           int cancel_fd, struct lease *lease, sandpool_error **error)
{
    struct slot *slot = NULL;
    TRY(queue_take(pool, tenant, profile->name, true, cancel_fd, &slot, error));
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
