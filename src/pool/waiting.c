#include "pool/waiting.h"

#include "base/clock.h"
#include "base/units.h"
#include "pool/decide/growth.h"

#include <poll.h>

int waiting_sleep(sandpool_pool *pool, int64_t since, int wake_fd, int cancel_fd, sandpool_error **error)
{
    int64_t limit = pool->roster.config->server.queue_timeout;
    if (is_cancelled(cancel_fd))
        return fail_cancelled(error);
    if (pool->roster.closing)
        return fail_named(error, SANDPOOL_E_ENGINE, "shutting_down", "the daemon is shutting down");
    if (clock_now() - since > limit * 1000)
        return fail(error, SANDPOOL_E_BUSY, "no sandbox came free within %s; try again, or raise pool.max",
                    show_duration(limit).text);
    struct pollfd polls[] = {{.fd = wake_fd, .events = POLLIN}, {.fd = cancel_fd, .events = POLLIN}};
    pthread_mutex_unlock(&pool->lock);
    int ready = poll(polls, COUNT(polls), PATIENCE_MS);
    pthread_mutex_lock(&pool->lock);
    return ready != 0;
}
