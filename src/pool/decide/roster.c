#include "pool/decide/roster.h"

#include <strings.h>

static void add_to_census(struct census *census, const struct slot *slot)
{
    bool is_current = slot->state != SLOT_RETIRING && !slot_is_stale(slot);
    census->starting += slot->state == SLOT_STARTING;
    census->idle += slot->state == SLOT_IDLE;
    census->busy += slot->state == SLOT_BUSY;
    census->held += slot->state == SLOT_HELD;
    census->durable += slot->state == SLOT_HELD && slot->is_durable;
    census->retiring += slot->state == SLOT_RETIRING;
    census->current += is_current;
    census->fresh += is_current && !slot->claimed;
}

struct census slots_count(const struct roster *roster, const struct group *group)
{
    struct census census = {0};
    for (const struct slot *slot = roster->slots; slot; slot = slot->next)
        if (!group || slot->group == group)
            add_to_census(&census, slot);
    return census;
}

struct census slots_count_of(const struct roster *roster, const struct group *group, const struct tenant *tenant)
{
    struct census census = {0};
    for (const struct slot *slot = roster->slots; slot; slot = slot->next)
        if ((!group || slot->group == group) && slot->claimed && tenant_has_name(tenant, &slot->tenant))
            add_to_census(&census, slot);
    return census;
}

int64_t queue_length(const struct roster *roster, const struct group *group)
{
    int64_t count = 0;
    for (const struct waiter *waiter = roster->queue; waiter; waiter = waiter->next)
        count += !group || waiter->group == group;
    return count;
}

struct group *group_named(const struct roster *roster, const char *name)
{
    struct group *group = roster->groups;
    while (group && strcasecmp(group->profile->name, name) != 0)
        group = group->next;
    return group;
}

struct group *group_add(struct roster *roster, const struct profile *profile, int64_t now)
{
    struct group **end = &roster->groups;
    while (*end)
        end = &(*end)->next;
    if ((*end = malloc(sizeof **end)))
        **end = (struct group){.config = config_hold(roster->config),
                               .profile = profile,
                               .generation = 1,
                               .generation_born = now,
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

void group_forget_failures(struct group *group)
{
    group->failures = 0;
    group->retry_at = 0;
    sandpool_error_free(TAKE(group->last_failure));
}

void slot_add(struct roster *roster, struct group *group, int64_t now)
{
    struct slot *slot = malloc(sizeof *slot);
    if (!slot)
        return;
    *slot = (struct slot){roster->slots, group, SLOT_STARTING, .needs_worker = true, .generation = group->generation,
                          .born = now};
    roster->slots = slot;
}

void slot_retire(struct slot *slot)
{
    slot->state = SLOT_RETIRING;
    slot->needs_worker = true;
}

void slot_remove(struct roster *roster, struct slot *slot)
{
    struct slot **link = &roster->slots;
    while (*link != slot)
        link = &(*link)->next;
    *link = slot->next;
    config_release(slot->config);
    free(slot);
}

void slot_make_idle(struct slot *slot, enum sandbox_condition condition, int64_t now)
{
    slot->state = SLOT_IDLE;
    slot->condition = condition;
    slot->idle_since = now;
}

bool slot_is_stale(const struct slot *slot)
{
    return slot->generation != slot->group->generation;
}

bool slot_may_serve(const struct slot *slot, const struct waiter *waiter)
{
    return slot->group == waiter->group && (!waiter->avoids || slot->born != waiter->avoids) &&
           (!slot->claimed || tenant_has_name(waiter->tenant, &slot->tenant));
}

bool slot_is_awaited(const struct roster *roster, const struct slot *slot)
{
    const struct waiter *waiter = roster->queue;
    while (waiter && !slot_may_serve(slot, waiter))
        waiter = waiter->next;
    return waiter;
}
