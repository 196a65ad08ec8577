#include "pool/waiting.h"

#include "base/clock.h"
#include "base/units.h"
#include "pool/decide/growth.h"

#include <poll.h>

int waiting_sleep(sandpool_pool *pool, const struct waiting *waiting, sandpool_error **error)
{
    if (is_cancelled(waiting->cancel_fd))
        return fail_cancelled(error);
    if (pool->roster.closing)
        return fail_named(error, SANDPOOL_E_ENGINE, "shutting_down", "the daemon is shutting down");
    if (clock_now() - waiting->since > waiting->limit_ms * 1000)
        return fail(error, SANDPOOL_E_BUSY, "no sandbox came free within %s; try again, or raise pool.max",
                    show_duration(waiting->limit_ms).text);
    struct pollfd polls[] = {{.fd = waiting->wake_fd, .events = POLLIN}, {.fd = waiting->cancel_fd, .events = POLLIN}};
    pthread_mutex_unlock(&pool->lock);
    int ready = poll(polls, COUNT(polls), PATIENCE_MS);
    pthread_mutex_lock(&pool->lock);
    return ready != 0;
}
