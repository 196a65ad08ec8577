#include "pool/pool.h"

#include "base/id.h"

#include <pthread.h>

struct sandpool_pool {
    const sandpool_config *config;
    struct id instance;
    pthread_mutex_t lock;
    struct backend *backend; /* NULL until first needed */
};

int sandpool_pool_open(const sandpool_config *config, sandpool_pool **pool, sandpool_error **error)
{
    if (sodium_init() < 0)
        return fail(error, SANDPOOL_E_SYSTEM, "cannot start libsodium");
    sandpool_pool *made = malloc(sizeof *made);
    if (!made)
        return fail_memory(error);
    *made = (sandpool_pool){.config = config, .instance = id_random(), .lock = PTHREAD_MUTEX_INITIALIZER};
    *pool = made;
    return 0;
}

void sandpool_pool_close(sandpool_pool *pool)
{
    if (!pool)
        return;
    if (pool->backend)
        pool->backend->ops->close(pool->backend);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

const sandpool_config *pool_config(const sandpool_pool *pool)
{
    return pool->config;
}

static int connect_once(sandpool_pool *pool, int cancel_fd, sandpool_error **error)
{
    pthread_mutex_lock(&pool->lock);
    int result = pool->backend ? 0 : backend_open(pool->config, pool->instance.text, cancel_fd, &pool->backend, error);
    pthread_mutex_unlock(&pool->lock);
    return result;
}

int pool_acquire(sandpool_pool *pool, const struct profile *profile, const struct watch *watch,
                 struct sandbox **sandbox, sandpool_error **error)
{
    TRY(connect_once(pool, watch->cancel_fd, error));
    AUTO(image_free) struct image image = {0};
    TRY(pool->backend->ops->find_image(pool->backend, profile, watch, &image, error));
    return sandbox_start(pool->backend, profile, &image, watch->cancel_fd, sandbox, error);
}
