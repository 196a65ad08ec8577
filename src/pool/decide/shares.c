#include "pool/decide/shares.h"

#include <inttypes.h>
#include <sys/param.h>

enum { MINUTE_US = 60000000 };

struct pace {
    struct tenant_name tenant;
    int64_t busy_until; /* when its requests so far would be done, at an even rate */
};

struct demand {
    int64_t waiting, sessions;
};

/* Of `whole`, among the tenants that may use the group, or with NULL any profile. */
static int64_t share_of(const struct roster *roster, const struct group *group, int64_t whole)
{
    int64_t sharers = 0;
    for (size_t i = 0; i < roster->config->tenant_count; i++) {
        const struct tenant *tenant = &roster->config->tenants[i];
        sharers +=
            group ? tenant_may_use(tenant, group->profile) : !tenant->profiles.items || tenant->profiles.count > 0;
    }
    return MAX(whole / MAX(sharers, 1), 1);
}

static int64_t capacity(const struct roster *roster, const struct group *group)
{
    return group ? group->profile->pool.max : roster->config->server.max_sandboxes;
}

static int64_t most_sandboxes(const struct roster *roster, const struct group *group, const struct tenant *tenant)
{
    int64_t share = share_of(roster, group, capacity(roster, group));
    return tenant->max_sandboxes ? tenant->max_sandboxes : MAX(share, tenant->max_sessions + 1);
}

static int64_t most_sessions(const struct roster *roster, const struct group *group, const struct tenant *tenant)
{
    if (tenant->max_sessions)
        return MIN(tenant->max_sessions, most_sandboxes(roster, group, tenant));
    /* One is left for its own one-shot runs. */
    int64_t all_but_one = MAX(most_sandboxes(roster, group, tenant) - 1, 1);
    return tenant->max_sandboxes
               ? all_but_one
               : MIN(all_but_one, share_of(roster, group, capacity(roster, group) - roster->config->server.reserve));
}

bool share_is_used_up(const struct roster *roster, const struct waiter *waiter)
{
    const struct group *const scopes[] = {waiter->group, NULL};
    for (size_t i = 0; waiter->tenant && i < COUNT(scopes); i++) {
        struct census own = slots_count_of(roster, scopes[i], waiter->tenant);
        if (own.busy + own.held >= most_sandboxes(roster, scopes[i], waiter->tenant))
            return true;
    }
    return false;
}

/* Everyone's, or with `tenant` only that one's. Sessions that are still waiting count. */
static struct demand demand_on(const struct roster *roster, const struct group *group, const struct tenant *tenant)
{
    struct demand demand = {.sessions =
                                (tenant ? slots_count_of(roster, group, tenant) : slots_count(roster, group)).held};
    for (const struct waiter *other = roster->queue; other; other = other->next) {
        if ((!group || other->group == group) && (!tenant || tenant_equal(other->tenant, tenant))) {
            demand.waiting++;
            demand.sessions += other->for_session;
        }
    }
    return demand;
}

static int admit_session(const struct roster *roster, const struct group *group, const struct tenant *tenant,
                         sandpool_error **error)
{
    int64_t own = demand_on(roster, group, tenant).sessions;
    if (tenant && own >= most_sessions(roster, group, tenant))
        return fail(error, SANDPOOL_E_BUSY,
                    "tenant '%s' has %" PRId64 " sessions, which is its limit; close one, or raise its max_sessions",
                    tenant->name, own);
    /* Whatever the others hold, one session always fits. */
    if (own > 0 && demand_on(roster, group, NULL).sessions >= capacity(roster, group) - roster->config->server.reserve)
        return fail(error, SANDPOOL_E_BUSY,
                    "sessions hold every sandbox but those reserved for one-shot runs; close one, "
                    "or raise pool.max or server.max_sandboxes");
    return 0;
}

int share_admit(const struct roster *roster, const struct waiter *waiter, sandpool_error **error)
{
    int64_t queue = roster->config->server.queue;
    if (waiter->tenant && demand_on(roster, NULL, waiter->tenant).waiting >= share_of(roster, NULL, queue))
        return fail(error, SANDPOOL_E_BUSY, "tenant '%s' has filled its share of the queue; try again shortly",
                    waiter->tenant->name);
    if (!waiter->tenant && queue_length(roster, NULL) >= queue && slots_count(roster, waiter->group).idle == 0)
        return fail(error, SANDPOOL_E_BUSY, "the queue is full; try again shortly, or raise pool.max or server.queue");
    if (!waiter->for_session)
        return 0;
    TRY(admit_session(roster, NULL, waiter->tenant, error));
    return admit_session(roster, waiter->group, waiter->tenant, error);
}

int share_count_request(struct roster *roster, const struct tenant *tenant, int64_t now, sandpool_error **error)
{
    size_t index = 0;
    while (index < BUFFER_COUNT(&roster->paces, struct pace) &&
           !tenant_has_name(tenant, &BUFFER_ITEMS(&roster->paces, struct pace)[index].tenant))
        index++;
    if (index == BUFFER_COUNT(&roster->paces, struct pace))
        buffer_append(&roster->paces, &(struct pace){tenant_name_of(tenant), 0}, sizeof(struct pace));
    if (roster->paces.failed)
        return fail_memory(error);
    struct pace *pace = &BUFFER_ITEMS(&roster->paces, struct pace)[index];
    int64_t until = MAX(pace->busy_until, now) + MINUTE_US / tenant->runs_per_minute;
    if (until > now + MINUTE_US)
        return fail(error, SANDPOOL_E_BUSY,
                    "tenant '%s' is past its %" PRId64 " runs a minute; try again in %" PRId64 " s", tenant->name,
                    tenant->runs_per_minute, (until - now - MINUTE_US) / 1000000 + 1);
    pace->busy_until = until;
    return 0;
}
