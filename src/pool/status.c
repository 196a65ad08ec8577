/* What a warm pool says about itself. */
#include "base/clock.h"
#include "pool/pool.h"
#include "pool/state.h"
#include "pool/trips.h"
#include "sandbox/python.h"

#include <inttypes.h>

static const char *const states[] = {"starting", "idle", "busy", "session", "retiring"};

/* With NULL, of all profiles. */
static int64_t depth_of(const sandpool_pool *pool, const struct group *group)
{
    return queue_length(&pool->roster, group) + trips_count_waiting(pool, group ? group->profile->name : NULL);
}

bool pool_is_ready(sandpool_pool *pool)
{
    HOLD(&pool->lock);
    const struct group *group = group_named(&pool->roster, "default");
    struct census census = slots_count(&pool->roster, group);
    return census.idle + census.busy + census.held > 0 || (group->profile->pool.min == 0 && group->failures == 0);
}

static void put_seconds_since(struct json_writer *json, const char *key, int64_t moment)
{
    json_put_integer(json, key, (clock_now() - moment) / 1000000);
}

static void put_tenant(struct json_writer *json, const struct tenant_name *tenant)
{
    json_put_text(json, "tenant", *tenant->text ? tenant->text : NULL);
}

static void put_group(struct json_writer *json, const struct group *group)
{
    json_open(json, NULL, '{');
    json_put_text(json, "name", group->profile->name);
    json_put_text(json, "image", group->image.name.size ? group->image.name.data : group->profile->image);
    json_put_text(json, "image_id", group->image.id.size ? group->image.id.data : NULL);
    json_put_text(json, "provider", provider_name(group->profile->offload.provider));
    json_put_integer(json, "min", group->profile->pool.min);
    json_put_integer(json, "max", group->profile->pool.max);
    json_put_integer(json, "generation", (int64_t)group->generation);
    json_put_text(json, "error", group->last_failure ? sandpool_error_message(group->last_failure) : NULL);
    if (group->fork_fault)
        json_put_format(json, "warning", FORK_FAULT_MESSAGE, group->fork_fault);
    else
        json_put_text(json, "warning", NULL);
    json_close(json, '}');
}

static void put_slot(struct json_writer *json, const struct slot *slot)
{
    static const char *const servers[WIRE_SERVERS] = {"none", "plain", "preloaded"};
    /* A worker owns the sandbox in the other two states. */
    const struct sandbox *sandbox = slot->state == SLOT_STARTING || slot->state == SLOT_RETIRING ? NULL : slot->sandbox;
    json_open(json, NULL, '{');
    json_put_text(json, "name", sandbox ? sandbox->conversation.link->name : NULL);
    json_put_text(json, "profile", slot->group->profile->name);
    put_tenant(json, &slot->tenant);
    json_put_text(json, "state", states[slot->state]);
    json_put_text(json, "fork_server", sandbox ? servers[sandbox->best_server] : NULL);
    json_put_bool(json, "draining", slot_is_stale(slot));
    json_put_integer(json, "sessions_served", slot->sessions);
    put_seconds_since(json, "age_s", slot->born);
    json_close(json, '}');
}

static void put_trip(struct json_writer *json, const struct trip *trip)
{
    json_open(json, NULL, '{');
    json_put_text(json, "name", trip->sandbox->conversation.link->name);
    json_put_text(json, "profile", trip->profile->name);
    json_put_text(json, "provider", provider_name(trip->profile->offload.provider));
    put_tenant(json, &trip->tenant);
    json_put_text(json, "state", states[trip->is_session ? SLOT_HELD : SLOT_BUSY]);
    json_put_text(json, "fork_server", "none");
    json_put_bool(json, "draining", false);
    json_put_integer(json, "sessions_served", 0);
    put_seconds_since(json, "age_s", trip->since);
    json_close(json, '}');
}

void pool_describe(sandpool_pool *pool, struct json_writer *json)
{
    HOLD(&pool->lock);
    json_put_text(json, "instance", pool->instance);
    json_open(json, "profiles", '[');
    for (const struct group *group = pool->roster.groups; group; group = group->next)
        if (!group->removed)
            put_group(json, group);
    json_close(json, ']');
    json_open(json, "sandboxes", '[');
    for (const struct slot *slot = pool->roster.slots; slot; slot = slot->next)
        put_slot(json, slot);
    for (const struct trip *trip = pool->trips; trip; trip = trip->next)
        if (!trip->is_ending && trip->sandbox)
            put_trip(json, trip);
    json_close(json, ']');
    json_open(json, "queue", '{');
    json_put_integer(json, "waiting", depth_of(pool, NULL));
    json_put_integer(json, "limit", pool->roster.config->server.queue);
    json_close(json, '}');
}

static int64_t most_of(const sandpool_pool *pool, const struct group *group)
{
    (void)pool;
    return group->profile->pool.max;
}

static int64_t age_of(const sandpool_pool *pool, const struct group *group)
{
    (void)pool;
    return (clock_now() - group->generation_born) / 1000000;
}

static int64_t is_failing(const sandpool_pool *pool, const struct group *group)
{
    (void)pool;
    return group->failures > 0;
}

void pool_write_gauges(sandpool_pool *pool, struct buffer *text)
{
    static const struct {
        const char *name;
        int64_t (*value)(const sandpool_pool *pool, const struct group *group);
        const char *help;
    } gauges[] = {
        {"sandpool_queue_depth", depth_of, "Requests that wait for a sandbox."},
        {"sandpool_pool_max", most_of, "The most sandboxes that the profile may have."},
        {"sandpool_rotation_age_seconds", age_of, "Time since the profile's last rotation."},
        {"sandpool_starts_failing", is_failing, "1 while the profile cannot start a sandbox."},
    };
    HOLD(&pool->lock);
    for (size_t i = 0; i < COUNT(gauges); i++) {
        metrics_write_heading(text, gauges[i].name, "gauge", gauges[i].help);
        for (const struct group *group = pool->roster.groups; group; group = group->next)
            if (!group->removed)
                buffer_printf(text, "%s{profile=\"%s\"} %" PRId64 "\n", gauges[i].name, group->profile->name,
                              gauges[i].value(pool, group));
    }
    metrics_write_heading(text, "sandpool_sandboxes", "gauge", "Sandboxes, by what they are doing.");
    for (const struct group *group = pool->roster.groups; group; group = group->next) {
        struct census census = slots_count(&pool->roster, group);
        const int64_t counts[] = {census.starting, census.idle, census.busy, census.held, census.retiring};
        for (size_t i = 0; i < COUNT(states); i++)
            buffer_printf(text, "sandpool_sandboxes{profile=\"%s\",state=\"%s\"} %" PRId64 "\n", group->profile->name,
                          states[i], counts[i]);
    }
}
