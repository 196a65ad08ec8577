/* A warm sandbox's life: started and destroyed by workers, and scrubbed between sessions. */
#include "base/clock.h"
#include "base/thread.h"
#include "pool/state.h"
#include "sandbox/python.h"

#include <strings.h>
#include <sys/param.h>

enum { FIRST_RETRY_MS = 250, LAST_RETRY_MS = 8000 };

struct worker {
    sandpool_pool *pool;
    void (*work)(sandpool_pool *pool, void *argument);
    void *argument;
};

void worker_join(struct ended_worker worker)
{
    if (worker.exists)
        pthread_join(worker.thread, NULL);
}

static void *run_worker(void *context)
{
    struct worker worker = *(struct worker *)context;
    free(context);
    worker.work(worker.pool, worker.argument);
    pthread_mutex_lock(&worker.pool->lock);
    struct ended_worker before = worker.pool->last_worker;
    worker.pool->last_worker = (struct ended_worker){pthread_self(), true};
    worker.pool->workers--;
    pthread_cond_broadcast(&worker.pool->changed);
    pthread_mutex_unlock(&worker.pool->lock);
    worker_join(before);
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

struct group *group_named(const sandpool_pool *pool, const char *name)
{
    struct group *group = pool->groups;
    while (group && strcasecmp(group->profile->name, name) != 0)
        group = group->next;
    return group;
}

struct group *group_add(sandpool_pool *pool, const struct profile *profile)
{
    struct group **end = &pool->groups;
    while (*end)
        end = &(*end)->next;
    if ((*end = malloc(sizeof **end)))
        **end = (struct group){.config = config_hold(pool->config),
                               .profile = profile,
                               .generation = 1,
                               .generation_born = clock_now(),
                               .verdict.lock = PTHREAD_MUTEX_INITIALIZER};
    return *end;
}

void group_remove(struct group **link)
{
    AUTO(free_p) struct group *group = *link;
    *link = group->next;
    image_free(&group->image);
    sandpool_error_free(group->last_failure);
    sandpool_error_free(group->verdict.refusal);
    config_release(group->config);
}

void group_note_python(struct group *group, const struct sandbox *sandbox)
{
    group->python_starts = python_has_started(sandbox);
    group->fork_fault = sandbox->fork_fault;
}

bool slot_is_stale(const struct slot *slot)
{
    return slot->generation != slot->group->generation;
}

static void add_to_census(struct census *census, const struct slot *slot)
{
    bool is_current = slot->state != SLOT_RETIRING && !slot_is_stale(slot);
    census->starting += slot->state == SLOT_STARTING;
    census->idle += slot->state == SLOT_IDLE;
    census->busy += slot->state == SLOT_BUSY;
    census->held += slot->state == SLOT_HELD;
    census->retiring += slot->state == SLOT_RETIRING;
    census->current += is_current;
    census->fresh += is_current && !slot->claimed;
}

struct census slots_count(const sandpool_pool *pool, const struct group *group)
{
    struct census census = {0};
    for (const struct slot *slot = pool->slots; slot; slot = slot->next)
        if (!group || slot->group == group)
            add_to_census(&census, slot);
    return census;
}

struct census slots_count_of(const sandpool_pool *pool, const struct group *group, const struct tenant *tenant)
{
    struct census census = {0};
    for (const struct slot *slot = pool->slots; slot; slot = slot->next)
        if ((!group || slot->group == group) && slot->claimed && tenant_has_name(tenant, &slot->tenant))
            add_to_census(&census, slot);
    return census;
}

static void remove_slot(sandpool_pool *pool, struct slot *slot)
{
    struct slot **link = &pool->slots;
    while (*link != slot)
        link = &(*link)->next;
    *link = slot->next;
    config_release(slot->config);
    free(slot);
}

static bool is_known_fault(sandpool_pool *pool, const struct profile *profile, const char *fork_fault)
{
    HOLD(&pool->lock);
    const struct group *group = group_named(pool, profile->name);
    return group && group->fork_fault == fork_fault;
}

int warm_sandbox_start(sandpool_pool *pool, const sandpool_config *config, const struct profile *profile,
                       const struct image *image, struct sandbox **sandbox, sandpool_error **error)
{
    AUTO(sandbox_destroy_p) struct sandbox *made = NULL;
    TRY(sandbox_start(pool->backend, profile, image, pool->watch.cancel_fd, &made, error));
    TRY(python_start_servers(made, config, pool->watch.cancel_fd, error));
    if (made->fork_fault && !is_known_fault(pool, profile, made->fork_fault))
        watch_report(&pool->watch, "in profile '%s', " FORK_FAULT_MESSAGE, profile->name, made->fork_fault);
    *sandbox = TAKE(made);
    return 0;
}

static int start_from_named_image(sandpool_pool *pool, const struct slot *slot, const struct profile *profile,
                                  struct image *image, struct sandbox **sandbox, sandpool_error **error)
{
    image_free(image);
    TRY(vetting_find_image(pool, profile, slot->config->engine.pull, &slot->group->verdict, image, error));
    return warm_sandbox_start(pool, slot->config, profile, image, sandbox, error);
}

static void note_failure(sandpool_pool *pool, struct group *group, sandpool_error *cause)
{
    group->retry_at = clock_after_ms(MIN(FIRST_RETRY_MS << MIN(group->failures, 8), LAST_RETRY_MS));
    group->failures++;
    sandpool_error_free(group->last_failure);
    group->last_failure = cause;
    struct census census = slots_count(pool, group);
    if (census.idle + census.busy == 0)
        queue_refuse(pool, group, cause);
}

static void start_in_background(sandpool_pool *pool, void *argument)
{
    struct slot *slot = argument;
    struct group *group = slot->group;
    AUTO(image_free) struct image image = {0};
    pthread_mutex_lock(&pool->lock);
    const struct profile *profile = group->profile;
    slot->config = config_hold(group->config);
    slot->generation = group->generation;
    bool failed_before = group->failures > 0;
    image_copy(&group->image, &image);
    pthread_mutex_unlock(&pool->lock);

    sandpool_error *cause = NULL;
    struct sandbox *sandbox = NULL;
    int started = image.id.size > 0 ? warm_sandbox_start(pool, slot->config, profile, &image, &sandbox, &cause)
                                    : SANDPOOL_E_NOT_FOUND;
    /* There is no image in use yet, or it has been removed. */
    if (started == SANDPOOL_E_NOT_FOUND) {
        sandpool_error_free(TAKE(cause));
        started = start_from_named_image(pool, slot, profile, &image, &sandbox, &cause);
    }
    if (started < 0 && !failed_before && !is_cancelled(pool->watch.cancel_fd))
        watch_report(&pool->watch, "profile '%s' cannot start a sandbox: %s", profile->name,
                     sandpool_error_message(cause));

    HOLD(&pool->lock);
    if (started < 0) {
        remove_slot(pool, slot);
        note_failure(pool, group, cause);
        return;
    }
    if (!slot_is_stale(slot)) {
        image_copy(&image, &group->image);
        group_note_python(group, sandbox);
    }
    group->failures = 0;
    group->retry_at = 0;
    sandpool_error_free(TAKE(group->last_failure));
    slot->sandbox = sandbox;
    slot->state = SLOT_IDLE;
    slot->born = slot->idle_since = clock_now();
    queue_balance(pool);
}

void slot_start(sandpool_pool *pool, struct group *group)
{
    struct slot *slot = malloc(sizeof *slot);
    if (!slot)
        return;
    *slot = (struct slot){pool->slots, group, SLOT_STARTING, .generation = group->generation, .born = clock_now()};
    pool->slots = slot;
    if (!worker_start(pool, start_in_background, slot))
        remove_slot(pool, slot);
}

static void destroy_in_background(sandpool_pool *pool, void *argument)
{
    struct slot *slot = argument;
    if (*slot->sandbox->doubt)
        watch_report(&pool->watch, "retiring %s: %s", slot->sandbox->conversation.link->name, slot->sandbox->doubt);
    sandbox_destroy(slot->sandbox);
    HOLD(&pool->lock);
    remove_slot(pool, slot);
    queue_balance(pool);
}

void slot_retire(sandpool_pool *pool, struct slot *slot)
{
    slot->sandbox->conversation.broken = true;
    /* With no thread to be had it stays idle, where it is found unfit and retired again. */
    slot->state = worker_start(pool, destroy_in_background, slot) ? SLOT_RETIRING : SLOT_IDLE;
}

void slot_return(sandpool_pool *pool, struct slot *slot)
{
    int64_t most = sandbox_most_sessions(slot->sandbox);
    slot->sessions++;
    slot->group->last_freed = clock_now();
    if (sandbox_is_broken(slot->sandbox) || slot_is_stale(slot) || (most && slot->sessions >= most) || pool->closing) {
        slot_retire(pool, slot);
    } else {
        sandbox_begin_scrub(slot->sandbox);
        slot->state = SLOT_IDLE;
        slot->idle_since = clock_now();
    }
    queue_balance(pool);
}
