#include "pool/workers.h"

#include "base/thread.h"

struct worker {
    sandpool_pool *pool;
    void (*work)(sandpool_pool *pool, void *argument);
    void *argument;
};

static void *run_worker(void *context)
{
    struct worker worker = *(struct worker *)context;
    free(context);
    worker.work(worker.pool, worker.argument);
    pthread_mutex_lock(&worker.pool->lock);
    struct ended_thread before = thread_note_end(&worker.pool->last_worker);
    worker.pool->workers--;
    pthread_cond_broadcast(&worker.pool->changed);
    pthread_mutex_unlock(&worker.pool->lock);
    thread_join_ended(before);
    return NULL;
}

bool worker_start(sandpool_pool *pool, void (*work)(sandpool_pool *pool, void *argument), void *argument)
{
    struct worker *worker = malloc(sizeof *worker);
    if (!worker)
        return false;
    *worker = (struct worker){pool, work, argument};
    bool started = thread_start(run_worker, worker, &(pthread_t){0});
    if (!started)
        free(worker);
    pool->workers += started;
    return started;
}
