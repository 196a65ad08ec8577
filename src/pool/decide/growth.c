#include "pool/decide/growth.h"

#include <sys/param.h>

/* More sandboxes than cores add nothing to short runs, so while the queue moves a caller waits longer still. */
enum { LONG_PATIENCE_MS = 500 };

enum { FIRST_RETRY_MS = 250, LAST_RETRY_MS = 8000 };

static bool host_is_full(const struct roster *roster)
{
    struct census all = slots_count(roster, NULL);
    return census_serving(all) + all.retiring >= roster->config->server.max_sandboxes;
}

/* At a cap, a caller takes the place of an idle sandbox that it cannot use. If that one has callers too, only a caller
 * with nothing does, or the two would do little but swap. */
static bool make_room(struct roster *roster, const struct waiter *waiter, bool has_nothing)
{
    bool group_is_full = census_serving(slots_count(roster, waiter->group)) >= waiter->group->profile->pool.max;
    if (!group_is_full && !host_is_full(roster))
        return true;
    bool room_is_coming = !group_is_full && slots_count(roster, NULL).retiring > 0;
    for (struct slot *slot = roster->slots; slot && !room_is_coming; slot = slot->next) {
        if (slot->state == SLOT_IDLE && !slot_may_serve(slot, waiter) &&
            (!group_is_full || slot->group == waiter->group) && (has_nothing || !slot_is_awaited(roster, slot))) {
            slot_retire(slot);
            break;
        }
    }
    return false;
}

static bool may_start_another(const struct group *group, struct census census)
{
    return !group->removed && census.starting < (group->failures ? 1 : MOST_STARTING);
}

void growth_for_waiter(struct roster *roster, const struct waiter *waiter, int64_t now)
{
    struct group *group = waiter->group;
    struct census census = slots_count(roster, group);
    int64_t own_busy = slots_count_of(roster, group, waiter->tenant).busy;
    bool saturated = census.busy >= roster->cores && now - group->last_freed < PATIENCE_MS * 1000;
    bool impatient = own_busy == 0 || now - waiter->since >= (saturated ? LONG_PATIENCE_MS : PATIENCE_MS) * 1000;
    if (!impatient || !may_start_another(group, census) || (own_busy > 0 && now < group->retry_at))
        return;
    /* The starts that are under way go to the waiters before this one, if there are that many. */
    int64_t earlier = 0;
    for (const struct waiter *other = roster->queue; other != waiter && earlier < census.starting; other = other->next)
        earlier += other->group == group && !other->at_its_share;
    if (earlier == census.starting && make_room(roster, waiter, own_busy + census.starting == 0))
        slot_add(roster, group, now);
}

void growth_refill(struct roster *roster, struct group *group, int64_t now)
{
    for (int i = 0; i < MOST_STARTING; i++) {
        struct census census = slots_count(roster, group);
        /* Sessions and tenants keep their sandboxes, so one more is kept ready beside them. */
        int64_t spare = roster->config->tenant_count > 0 ? census.fresh : census.starting + census.idle + census.busy;
        const struct pool_settings *settings = &group->profile->pool;
        bool wanted = census.current < settings->min || (settings->min > 0 && spare == 0);
        if (!wanted || !may_start_another(group, census) || census_serving(census) >= settings->max ||
            now < group->retry_at || host_is_full(roster))
            return;
        slot_add(roster, group, now);
    }
}

void growth_shrink(struct roster *roster, int64_t now)
{
    for (struct slot *slot = roster->slots; slot; slot = slot->next) {
        if (slot->state != SLOT_IDLE)
            continue;
        const struct pool_settings *settings = &slot->group->profile->pool;
        struct census census = slots_count(roster, slot->group);
        bool surplus = census.current > settings->min && now - slot->idle_since > settings->idle * 1000 &&
                       (census.held == 0 || census.idle > 1);
        surplus &= slot->claimed || census.fresh > 1 || settings->min == 0 || roster->config->tenant_count == 0;
        if (roster->closing || surplus || slot_is_stale(slot) || slot->condition == SANDBOX_UNFIT)
            slot_retire(slot);
    }
}

void growth_back_off(struct group *group, sandpool_error *cause, int64_t now)
{
    group->retry_at = now + (int64_t)MIN(FIRST_RETRY_MS << MIN(group->failures, 8), LAST_RETRY_MS) * 1000;
    group->failures++;
    sandpool_error_free(group->last_failure);
    group->last_failure = cause;
}
