#include "pool/slots.h"

#include "base/clock.h"
#include "pool/decide/growth.h"
#include "pool/decide/queue.h"
#include "pool/vetting.h"
#include "pool/workers.h"
#include "sandbox/python.h"

#include <sys/eventfd.h>

void group_note_python(struct group *group, const struct sandbox *sandbox)
{
    group->python_starts = python_has_started(sandbox);
    group->fork_fault = sandbox->fork_fault;
}

static bool is_known_fault(sandpool_pool *pool, const struct profile *profile, const char *fork_fault)
{
    HOLD(&pool->lock);
    const struct group *group = group_named(&pool->roster, profile->name);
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
        queue_note_failed_start(&pool->roster, slot, cause, clock_now());
        slots_carry_out(pool);
        return;
    }
    if (!slot_is_stale(slot)) {
        image_copy(&image, &group->image);
        group_note_python(group, sandbox);
    }
    slot->sandbox = sandbox;
    queue_note_start(slot, clock_now());
    slots_balance(pool);
}

static void destroy_in_background(sandpool_pool *pool, void *argument)
{
    struct slot *slot = argument;
    if (*slot->sandbox->doubt)
        watch_report(&pool->watch, "retiring %s: %s", slot->sandbox->conversation.link->name, slot->sandbox->doubt);
    sandbox_retire(slot->sandbox);
    HOLD(&pool->lock);
    slot_remove(&pool->roster, slot);
    slots_balance(pool);
}

static void give_to_worker(sandpool_pool *pool, struct slot *slot)
{
    slot->needs_worker = false;
    if (slot->state == SLOT_STARTING) {
        if (!worker_start(pool, start_in_background, slot))
            slot_remove(&pool->roster, slot);
        return;
    }
    if (worker_start(pool, destroy_in_background, slot))
        return;
    /* With no thread to be had it is idle again, where it is found unfit and retired once more. */
    slot->sandbox->conversation.broken = true;
    slot_make_idle(slot, SANDBOX_UNFIT, slot->idle_since);
}

void slots_carry_out(sandpool_pool *pool)
{
    for (struct waiter *waiter = TAKE(pool->roster.answered); waiter; waiter = waiter->next)
        if (waiter->wake_fd >= 0)
            eventfd_write(waiter->wake_fd, 1);
    for (struct slot *slot = pool->roster.slots, *next = NULL; slot; slot = next) {
        next = slot->next;
        if (slot->needs_worker)
            give_to_worker(pool, slot);
    }
}

void slots_balance(sandpool_pool *pool)
{
    for (struct slot *slot = pool->roster.slots; slot; slot = slot->next)
        if (slot->state == SLOT_IDLE && slot_is_awaited(&pool->roster, slot))
            slot->condition = sandbox_condition(slot->sandbox);
    queue_balance(&pool->roster, clock_now());
    slots_carry_out(pool);
}

void slots_shrink(sandpool_pool *pool)
{
    for (struct slot *slot = pool->roster.slots; slot; slot = slot->next)
        if (slot->state == SLOT_IDLE)
            slot->condition = sandbox_condition(slot->sandbox);
    growth_shrink(&pool->roster, clock_now());
    slots_carry_out(pool);
}

void slot_return(sandpool_pool *pool, struct slot *slot)
{
    struct sandbox *sandbox = slot->sandbox;
    queue_take_back(&pool->roster, slot, sandbox_is_broken(sandbox), sandbox_most_sessions(sandbox), clock_now());
    if (slot->state == SLOT_IDLE)
        sandbox_begin_scrub(sandbox);
    slots_balance(pool);
}
