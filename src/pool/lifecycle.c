#include "pool/lifecycle.h"

#include "base/clock.h"
#include "pool/decide/generations.h"
#include "pool/pool.h"
#include "pool/rotation.h"
#include "pool/slots.h"
#include "pool/workers.h"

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
        .roster = {.config = config_hold(config), .cores = sysconf(_SC_NPROCESSORS_ONLN)},
        .newest = config_hold(config),
        .sessions = sessions,
        .watch.cancel_fd = -1,
        .passes.lock = PTHREAD_MUTEX_INITIALIZER,
        .audit = AUDIT_INITIALIZER,
    };
    condition_init(&made->changed);
    builds_init(&made->builds);
    snprintf(made->instance, sizeof made->instance, "%s", id_random().text);
    *pool = made;
    return 0;
}

static void pool_wait(sandpool_pool *pool, int64_t milliseconds)
{
    condition_wait(&pool->changed, &pool->lock, clock_after_ms(milliseconds));
}

int pool_connect(sandpool_pool *pool, int cancel_fd, sandpool_error **error)
{
    HOLD(&pool->connecting);
    /* This is before any reload, so it is the config that the caller keeps for as long as the pool. */
    return pool->backend ? 0 : backend_open(pool->roster.config, pool->instance, cancel_fd, &pool->backend, error);
}

static void tend(sandpool_pool *pool, void *unused)
{
    (void)unused;
    HOLD(&pool->lock);
    for (time_t checked = time(NULL), now = checked; !pool->roster.closing; checked = now, now = time(NULL)) {
        slots_shrink(pool);
        builds_expire(&pool->builds);
        generation_forget_removed(&pool->roster);
        rotation_tend(pool, checked, now);
        slots_balance(pool);
        for (int64_t next = clock_after_ms(TEND_EVERY_MS); !pool->roster.closing && clock_now() < next;)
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
    if (options->instance && pool->backend->ops->sweep)
        TRY(pool->backend->ops->sweep(pool->backend, error));

    HOLD(&pool->lock);
    close_p(&pool->watch.cancel_fd);
    pool->watch = (struct watch){eventfd(0, EFD_CLOEXEC), options->report, options->context};
    if (pool->watch.cancel_fd < 0)
        return fail_errno(error, "cannot start the pool");
    for (size_t i = 0; i < pool->roster.config->profile_count; i++)
        if (!group_named(&pool->roster, pool->roster.config->profiles[i].name) &&
            !group_add(&pool->roster, &pool->roster.config->profiles[i], clock_now()))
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
    pool->roster.closing = true;
    if (pool->watch.cancel_fd >= 0)
        eventfd_write(pool->watch.cancel_fd, 1);
    pthread_cond_broadcast(&pool->changed);
}

static void wind_down(sandpool_pool *pool)
{
    pool_stop_starting(pool);
    HOLD(&pool->lock);
    while (pool->roster.slots || pool->trips || pool->workers > 0) {
        slots_shrink(pool);
        pool_wait(pool, 50);
    }
}

void pool_close(sandpool_pool *pool)
{
    wind_down(pool);
    thread_join_ended(pool->last_worker);
    audit_sync(&pool->audit, pool->roster.config);
    metrics_free(&pool->audit.metrics);
    recent_free(&pool->audit.recent);
    builds_free(&pool->builds);
    passes_free(&pool->passes);
    buffer_free(&pool->roster.paces);
    buffer_free(&pool->roster.elsewhere);
    if (pool->backend)
        pool->backend->ops->close(pool->backend);
    while (pool->roster.groups)
        group_remove(&pool->roster.groups);
    config_release(pool->roster.config);
    config_release(pool->newest);
    close_p(&pool->watch.cancel_fd);
    pthread_cond_destroy(&pool->changed);
    free(pool);
}
