#include "pool/decide/queue.h"

#include "pool/decide/growth.h"
#include "pool/decide/shares.h"

void queue_join(struct roster *roster, struct waiter *waiter)
{
    struct waiter **link = &roster->queue;
    while (*link && (*link)->since <= waiter->since)
        link = &(*link)->next;
    waiter->next = *link;
    *link = waiter;
}

void queue_leave(struct roster *roster, struct waiter *waiter)
{
    struct waiter **link = &roster->queue;
    while (*link && *link != waiter)
        link = &(*link)->next;
    if (*link)
        *link = waiter->next;
}

static void answer(struct roster *roster, struct waiter *waiter)
{
    queue_leave(roster, waiter);
    waiter->next = roster->answered;
    roster->answered = waiter;
}

/* A clean one, and of those the last used, so that the others age and the pool can shrink. */
static struct slot *find_idle(struct roster *roster, const struct waiter *waiter)
{
    struct slot *clean = NULL;
    struct slot *scrubbing = NULL;
    struct slot *fresh = NULL;
    for (struct slot *slot = roster->slots; slot; slot = slot->next) {
        if (slot->state != SLOT_IDLE || !slot_may_serve(slot, waiter) ||
            (clean && slot->idle_since < clean->idle_since))
            continue;
        enum sandbox_condition condition = slot_is_stale(slot) ? SANDBOX_UNFIT : slot->condition;
        if (condition == SANDBOX_UNFIT)
            slot_retire(slot);
        else if (!slot->claimed && roster->config->tenant_count > 0)
            fresh = slot; /* the only kind that another tenant could use, so it is taken last */
        else if (condition == SANDBOX_FIT)
            clean = slot;
        else if (!scrubbing || slot->idle_since < scrubbing->idle_since)
            scrubbing = slot;
    }
    return clean ? clean : scrubbing ? scrubbing : fresh;
}

static void serve_waiters(struct roster *roster, int64_t now)
{
    for (struct waiter *waiter = roster->queue, *next = NULL; waiter; waiter = next) {
        next = waiter->next;
        if ((waiter->at_its_share = share_is_used_up(roster, waiter)))
            continue;
        struct slot *slot = waiter->granted = find_idle(roster, waiter);
        if (!slot) {
            growth_for_waiter(roster, waiter, now);
            continue;
        }
        slot->state = waiter->for_session ? SLOT_HELD : SLOT_BUSY;
        slot->claimed = true;
        slot->is_durable = waiter->is_durable;
        slot->tenant = tenant_name_of(waiter->tenant);
        answer(roster, waiter);
    }
}

void queue_balance(struct roster *roster, int64_t now)
{
    if (roster->closing)
        return;
    serve_waiters(roster, now);
    for (struct group *group = roster->groups; group; group = group->next)
        growth_refill(roster, group, now);
}

void queue_refuse(struct roster *roster, const struct group *group, const sandpool_error *cause)
{
    for (struct waiter *waiter = roster->queue, *next = NULL; waiter; waiter = next) {
        next = waiter->next;
        if (waiter->group != group)
            continue;
        fail_like(&waiter->refusal, cause);
        answer(roster, waiter);
    }
}

void queue_note_start(struct slot *slot, int64_t now)
{
    group_forget_failures(slot->group);
    slot->born = now;
    slot_make_idle(slot, SANDBOX_FIT, now);
}

void queue_note_failed_start(struct roster *roster, struct slot *slot, sandpool_error *cause, int64_t now)
{
    struct group *group = slot->group;
    slot_remove(roster, slot);
    growth_back_off(group, cause, now);
    /* A failing group begins no start beside another, so if all fail, the last of them gets here with none left. */
    struct census census = slots_count(roster, group);
    if (census.starting + census.idle + census.busy == 0)
        queue_refuse(roster, group, cause);
}

void queue_take_back(struct roster *roster, struct slot *slot, bool is_broken, int64_t most_sessions, int64_t now)
{
    slot->sessions++;
    slot->group->last_freed = now;
    if (is_broken || slot_is_stale(slot) || (most_sessions && slot->sessions >= most_sessions) || roster->closing)
        slot_retire(slot);
    else
        slot_make_idle(slot, SANDBOX_SCRUBBING, now);
}
