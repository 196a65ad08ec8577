#include "pool/trips.h"

#include "base/clock.h"
#include "offload/offload.h"
#include "offload/stand_in.h"
#include "pool/decide/shares.h"
#include "pool/waiting.h"
#include "pool/workers.h"

#include <strings.h>
#include <sys/eventfd.h>

enum room { HAS_ROOM, SHARE_IS_USED_UP, PROFILE_IS_FULL };

struct crowd {
    int64_t all, own, own_sessions, waiting, own_waiting;
};

static bool counts_as(const struct trip *trip, const char *profile)
{
    return strcasecmp(trip->profile->offload.counted_as, profile) == 0;
}

/* The others that count against the same profile. */
static struct crowd crowd_around(const sandpool_pool *pool, const struct trip *trip)
{
    struct crowd crowd = {0};
    for (const struct trip *each = pool->trips; each; each = each->next) {
        if (each == trip || each->is_ending || !counts_as(each, trip->profile->offload.counted_as))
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

/* By the newest config that has the profile, so that one limit holds for waiters and newcomers. */
static int64_t most_places(const sandpool_pool *pool, const struct trip *trip)
{
    const struct profile *host = NULL;
    if (config_need_profile(pool->roster.config, trip->profile->offload.counted_as, &host, NULL) < 0)
        config_need_profile(trip->config, trip->profile->offload.counted_as, &host, NULL);
    return host->pool.max;
}

static enum room find_room(const sandpool_pool *pool, const struct trip *trip)
{
    const struct tenant *tenant = trip->rights;
    const struct crowd crowd = crowd_around(pool, trip);
    /* An overflow is shared among the tenants of the profile that overflows, which need no right to the other. */
    struct profile shared = *trip->profile;
    shared.pool.max = most_places(pool, trip);
    const struct group group = {.profile = &shared};
    if (crowd.all >= shared.pool.max)
        return PROFILE_IS_FULL;
    if (tenant && (crowd.own >= share_most_sandboxes(&pool->roster, &group, tenant) ||
                   (trip->is_session && crowd.own_sessions >= share_most_sessions(&pool->roster, &group, tenant))))
        return SHARE_IS_USED_UP;
    return HAS_ROOM;
}

void trips_serve_waiters(sandpool_pool *pool)
{
    const char *full = "";
    for (struct trip *trip = pool->trips; trip && !pool->roster.closing; trip = trip->next) {
        if (!trip->is_waiting || counts_as(trip, full))
            continue;
        enum room room = find_room(pool, trip);
        if (room == PROFILE_IS_FULL) {
            full = trip->profile->offload.counted_as;
        } else if (room == HAS_ROOM) {
            trip->is_waiting = false;
            eventfd_write(trip->wake_fd, 1);
        }
    }
}

int64_t trips_count_waiting(const sandpool_pool *pool, const char *profile)
{
    int64_t count = 0;
    for (const struct trip *trip = pool->trips; trip; trip = trip->next)
        count += trip->is_waiting && (!profile || counts_as(trip, profile));
    return count;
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
    const struct waiting waiting = {wish.since, trip->config->server.queue_timeout, wake_fd, wish.cancel_fd};
    int result = 0;
    while (trip->is_waiting && result >= 0)
        result = waiting_sleep(pool, &waiting, error);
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
        trips_serve_waiters(pool);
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

                          .rights = wish.tenant};
    *link_to(pool, NULL) = made;
    made->is_waiting = find_room(pool, made) != HAS_ROOM;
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
    trip->since = clock_now();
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
    trips_serve_waiters(pool);
    pthread_mutex_unlock(&pool->lock);
    take_leave(pool, trip);
}

void trip_end(sandpool_pool *pool, struct trip *trip)
{
    bool goes_on = clock_now() < stand_in_busy_until(trip->sandbox->conversation.link);
    pthread_mutex_lock(&pool->lock);
    bool is_handed_over = pool->warm && worker_start(pool, goes_on ? outwait_cancelled_block : take_leave, trip);
    trip->is_ending = !(goes_on && is_handed_over);
    trips_serve_waiters(pool);
    pthread_mutex_unlock(&pool->lock);
    if (!is_handed_over)
        take_leave(pool, trip);
}
