#include "pool/trips.h"

#include "base/clock.h"
#include "offload/offload.h"
#include "offload/stand_in.h"
#include "pool/decide/shares.h"
#include "pool/waiting.h"
#include "pool/workers.h"

#include <strings.h>
#include <sys/eventfd.h>

struct crowd {
    int64_t all, own, own_sessions, waiting, own_waiting;
};

/* The others that count against the same profile. */
static struct crowd crowd_around(const sandpool_pool *pool, const struct trip *trip)
{
    struct crowd crowd = {0};
    for (const struct trip *each = pool->trips; each; each = each->next) {
        if (each == trip || each->is_ending ||
            strcasecmp(each->profile->offload.counted_as, trip->profile->offload.counted_as) != 0)
            continue;
        bool is_own = strcasecmp(each->tenant.text, trip->tenant.text) == 0;
        crowd.all += !each->is_waiting;
        crowd.own += is_own && !each->is_waiting;
        crowd.own_sessions += is_own && each->is_session;
        crowd.waiting += each->is_waiting;
        crowd.own_waiting += is_own && each->is_waiting;
    }
    return crowd;
}

static bool has_room(const sandpool_pool *pool, const struct trip *trip)
{
    const struct tenant *tenant = trip->rights;
    const struct profile *host = NULL;
    config_need_profile(trip->config, trip->profile->offload.counted_as, &host, NULL);
    const struct crowd crowd = crowd_around(pool, trip);
    /* An overflow is shared among the tenants of the profile that overflows, which need no right to the other. */
    struct profile shared = *trip->profile;
    shared.pool.max = host->pool.max;
    const struct group group = {.profile = &shared};
    return crowd.all < host->pool.max &&
           (!tenant ||
            (crowd.own < share_most_sandboxes(&pool->roster, &group, tenant) &&
             (!trip->is_session || crowd.own_sessions < share_most_sessions(&pool->roster, &group, tenant))));
}

/* Under the lock, whenever a place has come free. A newcomer therefore finds room only where no waiter does. */
static void serve_waiters(sandpool_pool *pool)
{
    for (struct trip *trip = pool->trips; trip; trip = trip->next) {
        if (trip->is_waiting && has_room(pool, trip)) {
            trip->is_waiting = false;
            eventfd_write(trip->wake_fd, 1);
        }
    }
}

static int fail_full(const struct trip *trip, sandpool_error **error)
{
    return fail(error, SANDPOOL_E_BUSY,
                "profile '%s' has as much at its provider as pool.max, or the tenant's share of that, allows; "
                "try again, close a session, or raise the limit",
                trip->profile->offload.counted_as);
}

static int wait_for_room(sandpool_pool *pool, struct trip *trip, struct trip_wish wish, sandpool_error **error)
{
    const struct crowd crowd = crowd_around(pool, trip);
    if (trip->is_session || crowd.waiting >= trip->config->server.queue ||
        (wish.tenant && crowd.own_waiting >= share_of_queue(&pool->roster)))
        return fail_full(trip, error);
    AUTO(close_p) int wake_fd = trip->wake_fd = eventfd(0, EFD_CLOEXEC);
    if (wake_fd < 0)
        return fail_errno(error, "cannot wait for a place at the provider");
    int result = 0;
    while (trip->is_waiting && result >= 0)
        result = waiting_sleep(pool, wish.since, wake_fd, wish.cancel_fd, error);
    return result == SANDPOOL_E_BUSY ? fail_full(trip, error) : result;
}

/* The link that points at it, or with NULL the list's end. */
static struct trip **link_to(sandpool_pool *pool, const struct trip *trip)
{
    struct trip **link = &pool->trips;
    while (*link != trip)
        link = &(*link)->next;
    return link;
}

/* Under the lock. */
static void forget(sandpool_pool *pool, struct trip *trip)
{
    *link_to(pool, trip) = trip->next;
    if (!trip->is_waiting && !trip->is_ending)
        serve_waiters(pool);
    config_release(trip->config);
    free(trip);
    pthread_cond_broadcast(&pool->changed);
}

static int take_place(sandpool_pool *pool, struct trip_wish wish, struct trip **trip, sandpool_error **error)
{
    HOLD(&pool->lock);
    const struct profile *profile = NULL;
    TRY(config_need_profile(pool->roster.config, wish.profile, &profile, error));
    if (!profile->offload.provider && !(profile = wish.is_session ? NULL : profile->spilled))
        return fail(error, SANDPOOL_E_BUSY, CONFIG_CHANGED_MESSAGE);
    if (wish.is_session && !profile_keeps_state(profile))
        return fail_named(
            error, SANDPOOL_E_INVALID, "provider_unsupported",
            "profile '%s' runs on Lambda, which keeps nothing between runs; run without a session, or use "
            "another profile",
            profile->name);
    struct trip *made = malloc(sizeof *made);
    if (!made)
        return fail_memory(error);
    *made = (struct trip){.config = config_hold(pool->roster.config),
                          .profile = profile,
                          .tenant = tenant_name_of(wish.tenant),
                          .is_session = wish.is_session,
                          .since = wish.since,
                          .rights = wish.tenant};
    *link_to(pool, NULL) = made;
    made->is_waiting = !has_room(pool, made);
    int result = made->is_waiting ? wait_for_room(pool, made, wish, error) : 0;
    if (result < 0) {
        forget(pool, made);
        return result;
    }
    *trip = made;
    return 0;
}

int trip_begin(sandpool_pool *pool, struct trip_wish wish, struct lease *lease, sandpool_error **error)
{
    struct trip *trip = NULL;
    TRY(take_place(pool, wish, &trip, error));
    AUTO(image_free) struct image place = {0};
    struct link *link = NULL;
    struct sandbox *sandbox = NULL;
    int result = offload_start(&pool->passes, trip->profile, &trip->tenant, &place, &link, error);
    if (result == 0)
        result = sandbox_adopt(link, trip->profile, &place, NULL, &sandbox, error);
    HOLD(&pool->lock);
    if (result < 0) {
        forget(pool, trip);
        return result;
    }
    trip->sandbox = sandbox;
    *lease = (struct lease){pool, sandbox, trip->config, .trip = trip};
    return 0;
}

static void take_leave(sandpool_pool *pool, void *argument)
{
    struct trip *trip = argument;
    sandbox_destroy(trip->sandbox);
    HOLD(&pool->lock);
    forget(pool, trip);
}

/* Else a client that cancels and asks again could have any number of blocks running there. */
static void outwait_cancelled_block(sandpool_pool *pool, void *argument)
{
    struct trip *trip = argument;
    int64_t end = stand_in_busy_until(trip->sandbox->conversation.link);
    pthread_mutex_lock(&pool->lock);
    while (clock_now() < end && !pool->roster.closing)
        condition_wait(&pool->changed, &pool->lock, end);
    trip->is_ending = true;
    serve_waiters(pool);
    pthread_mutex_unlock(&pool->lock);
    take_leave(pool, trip);
}

void trip_end(sandpool_pool *pool, struct trip *trip)
{
    bool goes_on = clock_now() < stand_in_busy_until(trip->sandbox->conversation.link);
    pthread_mutex_lock(&pool->lock);
    bool is_handed_over = pool->warm && worker_start(pool, goes_on ? outwait_cancelled_block : take_leave, trip);
    trip->is_ending = !(goes_on && is_handed_over);
    serve_waiters(pool);
    pthread_mutex_unlock(&pool->lock);
    if (!is_handed_over)
        take_leave(pool, trip);
}
