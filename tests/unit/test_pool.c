/* The pool's decisions, in a simulated world: callers come and go, and starts take time and fail, by a seed. */
#include "pool/decide/generations.h"
#include "pool/decide/growth.h"
#include "pool/decide/queue.h"
#include "pool/decide/shares.h"
#include "unit.h"

enum { MS = 1000, SECOND = 1000 * MS, TICK = 20 * MS, CALLERS = 24, SEEDS = 60 };

struct caller {
    struct waiter waiter;
    enum { AWAY, WAITING, SERVED } state;
};

struct world {
    uint64_t seed;
    int64_t now;
    sandpool_config *config;
    struct roster roster;
    struct caller callers[CALLERS];
    size_t failure_percent;
    size_t grants, refusals;
};

static void world_free(struct world *world)
{
    while (world->roster.slots)
        slot_remove(&world->roster, world->roster.slots);
    while (world->roster.groups)
        group_remove(&world->roster.groups);
    buffer_free(&world->roster.paces);
    sandpool_config_free(world->config);
}

static void world_configure(struct world *world, const char *yaml)
{
    sandpool_error *error = NULL;
    int parsed = config_parse("pool.yaml", yaml, strlen(yaml), &world->config, &error);
    ck_assert_msg(parsed == 0, "%s", parsed ? sandpool_error_message(error) : "");
    world->now = SECOND;
    world->roster = (struct roster){.config = world->config, .cores = 2};
    for (size_t i = 0; i < world->config->profile_count; i++)
        ck_assert_ptr_nonnull(group_add(&world->roster, &world->config->profiles[i], world->now));
}

static size_t roll(struct world *world, size_t limit)
{
    return random_below(&world->seed, limit);
}

static void world_configure_by_seed(struct world *world)
{
    AUTO(buffer_free) struct buffer yaml = {0};
    buffer_printf(&yaml, "server: {max_sandboxes: %zu, reserve: 1, ", 6 + roll(world, 6));
    buffer_printf(&yaml, "queue: %zu}\nprofiles:\n", 4 + roll(world, 20));
    for (size_t i = 0; i < 2; i++) {
        buffer_printf(&yaml, "  %s: {pool: {idle: 2s, min: %zu, ", i ? "strict" : "default", roll(world, 3));
        buffer_printf(&yaml, "max: %zu}}\n", 3 + roll(world, 4));
    }
    for (size_t i = 0, count = roll(world, 4); i < count; i++)
        buffer_printf(&yaml, "%s  t%zu: {tokens: ['sha256:%064zu'], max_sandboxes: %zu}\n", i ? "" : "tenants:\n", i, i,
                      1 + roll(world, 4));
    world_configure(world, buffer_text(&yaml));
}

/* Check reports each assertion that passes to its parent process, which is too slow for these loops. */
#define REQUIRE(condition) ((condition) ? (void)0 : ck_abort_msg("%s", #condition))

static void check_grant(const struct world *world, const struct waiter *waiter)
{
    const struct slot *slot = waiter->granted;
    REQUIRE(slot->group == waiter->group && !slot_is_stale(slot) && slot->condition != SANDBOX_UNFIT);
    REQUIRE(slot->state == (waiter->for_session ? SLOT_HELD : SLOT_BUSY));
    for (const struct caller *other = world->callers; other < world->callers + CALLERS; other++)
        REQUIRE(other->state != SERVED || other->waiter.granted != slot);
    for (const struct waiter *other = world->roster.queue; other; other = other->next)
        REQUIRE(other->group != waiter->group || other->tenant != waiter->tenant || other->since >= waiter->since);
}

static void wake_answered(struct world *world)
{
    for (struct waiter *waiter = TAKE(world->roster.answered); waiter; waiter = waiter->next) {
        struct caller *caller = (struct caller *)waiter;
        REQUIRE(caller->state == WAITING && !waiter->granted != !waiter->refusal);
        if (waiter->granted)
            check_grant(world, waiter);
        caller->state = waiter->granted ? SERVED : AWAY;
        ++*(waiter->granted ? &world->grants : &world->refusals);
        sandpool_error_free(TAKE(waiter->refusal));
    }
}

static void check_limits(const struct world *world)
{
    const struct roster *roster = &world->roster;
    REQUIRE(census_serving(slots_count(roster, NULL)) <= world->config->server.max_sandboxes);
    for (const struct group *group = roster->groups; group; group = group->next) {
        struct census census = slots_count(roster, group);
        REQUIRE(census_serving(census) <= group->profile->pool.max && census.starting <= MOST_STARTING);
    }
    for (size_t i = 0; i < world->config->tenant_count; i++) {
        struct census own = slots_count_of(roster, NULL, &world->config->tenants[i]);
        int64_t most = world->config->tenants[i].max_sandboxes;
        REQUIRE(!most || own.busy + own.held <= most);
    }
    for (const struct waiter *waiter = roster->queue; waiter; waiter = waiter->next)
        for (const struct slot *slot = roster->slots; slot; slot = slot->next)
            REQUIRE(slot->state != SLOT_IDLE || !slot_may_serve(slot, waiter) || share_is_used_up(roster, waiter));
}

static void balance(struct world *world)
{
    struct slot before[4 * CALLERS];
    size_t count = 0;
    for (const struct slot *slot = world->roster.slots; slot && count < COUNT(before); slot = slot->next)
        before[count++] = *slot;
    const struct slot *slot = world->roster.slots;
    queue_balance(&world->roster, world->now);
    /* New slots go in front, so these are the same ones. None may have changed its tenant. */
    for (size_t i = 0; slot && i < count; i++, slot = slot->next)
        REQUIRE(!before[i].claimed || strcmp(before[i].tenant.text, slot->tenant.text) == 0);
    wake_answered(world);
    check_limits(world);
}

static void arrive(struct world *world, struct caller *caller, const char *profile, bool for_session)
{
    size_t tenant = roll(world, world->config->tenant_count + 1);
    caller->waiter = (struct waiter){.group = group_named(&world->roster, profile),
                                     .tenant = tenant ? &world->config->tenants[tenant - 1] : NULL,
                                     .for_session = for_session,
                                     .since = ++world->now};
    if (share_admit(&world->roster, &caller->waiter, &(struct shortage){0}, NULL) < 0)
        return;
    caller->state = WAITING;
    queue_join(&world->roster, &caller->waiter);
    balance(world);
}

static void leave(struct world *world, struct caller *caller, bool broke_it)
{
    if (caller->state == SERVED)
        queue_take_back(&world->roster, caller->waiter.granted, broke_it, 20, world->now);
    queue_leave(&world->roster, &caller->waiter);
    caller->state = AWAY;
    balance(world);
}

static void fail_start(struct world *world, struct slot *slot)
{
    sandpool_error *cause = NULL;
    error_set(&cause, SANDPOOL_E_ENGINE, "the engine refused");
    queue_note_failed_start(&world->roster, slot, cause, world->now);
    wake_answered(world);
}

/* Time passes, and each piece of slow work may end. */
static void tick(struct world *world)
{
    world->now += TICK;
    for (struct slot *slot = world->roster.slots, *next = NULL; slot; slot = next) {
        next = slot->next;
        if (roll(world, 4) > 0)
            continue;
        bool fails = roll(world, 100) < world->failure_percent;
        if (slot->state == SLOT_RETIRING)
            slot_remove(&world->roster, slot);
        else if (slot->state == SLOT_STARTING && fails)
            fail_start(world, slot);
        else if (slot->state == SLOT_STARTING)
            queue_note_start(slot, world->now);
        else if (slot->state == SLOT_IDLE && slot->condition == SANDBOX_SCRUBBING)
            slot->condition = fails ? SANDBOX_UNFIT : SANDBOX_FIT;
    }
    growth_shrink(&world->roster, world->now);
    balance(world);
}

static void rotate(struct world *world, struct group *group)
{
    struct slot *first = calloc(1, sizeof *first);
    ck_assert_ptr_nonnull(first);
    generation_begin(&world->roster, group, world->now);
    generation_add_first(&world->roster, group, first, world->now);
    balance(world);
}

static void be_busy(struct world *world)
{
    for (int step = 0; step < 1500; step++) {
        struct caller *caller = &world->callers[roll(world, CALLERS)];
        const char *profile = roll(world, 3) ? "default" : "strict";
        if (caller->state == AWAY)
            arrive(world, caller, profile, roll(world, 4) == 0);
        else if (caller->state == SERVED || roll(world, 8) == 0)
            leave(world, caller, roll(world, 10) == 0);
        if (roll(world, 200) == 0)
            rotate(world, group_named(&world->roster, profile));
        if (roll(world, 2))
            tick(world);
    }
}

/* Nobody new comes, and whoever has a sandbox gives it back. */
static void calm_down(struct world *world, int64_t duration)
{
    for (int64_t end = world->now + duration; world->now < end; tick(world))
        for (struct caller *caller = world->callers; caller < world->callers + CALLERS; caller++)
            if (caller->state == SERVED)
                leave(world, caller, false);
}

START_TEST(limits_and_order_hold_and_everyone_is_served)
{
    AUTO(world_free) struct world world = {.seed = (uint64_t)_i, .failure_percent = _i % 2 ? 20 : 0};
    world_configure_by_seed(&world);
    be_busy(&world);
    ck_assert_uint_gt(world.grants, 50);
    ck_assert(world.failure_percent > 0 || world.refusals == 0);

    world.failure_percent = 0;
    calm_down(&world, 20 * (int64_t)SECOND);
    ck_assert_ptr_null(world.roster.queue);
    for (const struct group *group = world.roster.groups; group; group = group->next) {
        /* With tenants, one that none has had is kept beside the minimum. */
        int64_t least = group->profile->pool.min;
        struct census census = slots_count(&world.roster, group);
        ck_assert_int_ge(census.current, least);
        ck_assert_int_le(census.current, least + (least > 0 && world.config->tenant_count > 0));
    }

    world.roster.closing = true;
    calm_down(&world, 3 * (int64_t)SECOND);
    ck_assert_ptr_null(world.roster.slots);
}

static void crowd_an_empty_pool(struct world *world)
{
    world_configure(world, "profiles: {default: {pool: {min: 0}}}");
    for (size_t i = 0; i < 20; i++)
        arrive(world, &world->callers[i], "default", false);
    ck_assert_int_eq(slots_count(&world->roster, NULL).starting, MOST_STARTING);
}

START_TEST(one_failed_start_refuses_nobody_while_others_come_up)
{
    AUTO(world_free) struct world world = {.seed = (uint64_t)_i};
    crowd_an_empty_pool(&world);
    fail_start(&world, world.roster.slots);
    calm_down(&world, 5 * (int64_t)SECOND);
    ck_assert_uint_eq(world.refusals, 0);
    ck_assert_uint_eq(world.grants, 20);
}

START_TEST(when_every_start_fails_everyone_is_told)
{
    AUTO(world_free) struct world world = {.seed = (uint64_t)_i, .failure_percent = 100};
    crowd_an_empty_pool(&world);
    calm_down(&world, 5 * (int64_t)SECOND);
    ck_assert_uint_eq(world.refusals, 20);
    ck_assert_uint_eq(world.roster.groups->failures, MOST_STARTING);
}

START_TEST(failed_starts_are_tried_ever_less_often)
{
    AUTO(world_free) struct world world = {0};
    world_configure(&world, "profiles: {default: {pool: {min: 1}}}");
    static const int64_t pauses_ms[] = {250, 500, 1000, 2000, 4000, 8000, 8000};
    balance(&world);
    for (size_t i = 0; i < COUNT(pauses_ms); i++) {
        ck_assert_int_eq(slots_count(&world.roster, NULL).starting, 1);
        fail_start(&world, world.roster.slots);
        world.now += pauses_ms[i] * MS - 1;
        balance(&world);
        ck_assert_ptr_null(world.roster.slots);
        world.now++;
        balance(&world);
    }
}

START_TEST(a_caller_waits_a_little_for_a_busy_sandbox)
{
    AUTO(world_free) struct world world = {0};
    world_configure(&world, "profiles: {default: {pool: {min: 0}}}");
    arrive(&world, &world.callers[0], "default", false);
    queue_note_start(world.roster.slots, world.now);
    arrive(&world, &world.callers[1], "default", false);
    world.now += (int64_t)PATIENCE_MS * MS - 1;
    balance(&world);
    ck_assert_int_eq(slots_count(&world.roster, NULL).starting, 0);
    world.now++;
    balance(&world);
    ck_assert_int_eq(slots_count(&world.roster, NULL).starting, 1);
}

START_TEST(a_tenant_gets_its_rate_and_no_more)
{
    AUTO(world_free) struct world world = {.seed = (uint64_t)_i};
    const struct tenant tenant = {.name = "eager", .runs_per_minute = 1 + (int64_t)roll(&world, 100)};
    int64_t admitted = 0;
    for (; world.now < 600 * (int64_t)SECOND; world.now += (int64_t)roll(&world, 200) * MS)
        admitted += share_count_request(&world.roster, &tenant, world.now, NULL) == 0;
    /* Ten minutes' worth, and one more in the first burst. */
    ck_assert_int_le(admitted, 11 * tenant.runs_per_minute);
    ck_assert_int_ge(admitted, 11 * tenant.runs_per_minute - 1);
}

static const struct {
    const char *settings;
    bool fails;
    int rotations; /* in two days that start at midnight */
} rotations[] = {
    {"schedule: '0 3 * * *', max_age: 100h", false, 2}, {"schedule: '30 * * * *', max_age: 100h", false, 48},
    {"schedule: none, max_age: 5h", false, 9},          {"schedule: none, max_age: 100h", false, 0},
    {"schedule: none, max_age: 2790m", true, 16},
};

START_TEST(rotations_fall_due_however_unevenly_time_is_checked)
{
    enum { TWO_DAYS = 2 * 86400 };
    AUTO(world_free) struct world world = {.seed = (uint64_t)_i};
    AUTO(buffer_free) struct buffer yaml = {0};
    buffer_printf(&yaml, "profiles: {default: {rotation: {%s}}}", rotations[_i].settings);
    world_configure(&world, buffer_text(&yaml));
    int count = 0;
    for (time_t from = 0, to = 0; to < TWO_DAYS; from = to) {
        /* A retry counts from the last try, so for those the steps are even: five minutes take three of them. */
        to += rotations[_i].fails ? 120 : 1 + (time_t)roll(&world, 200);
        world.now = SECOND + to * SECOND;
        for (struct group *due = NULL; (due = generation_find_due(&world.roster, from, to, world.now)); from = to) {
            world.roster.rotation_running = true;
            REQUIRE(!generation_find_due(&world.roster, to, to, world.now));
            count += due == world.roster.groups;
            if (!rotations[_i].fails)
                generation_begin(&world.roster, due, world.now);
            generation_note_rotation(&world.roster, due, rotations[_i].fails, world.now);
        }
    }
    ck_assert_int_eq(count, rotations[_i].rotations);
}

/* As the session layer does, but no session is ever idle. Gives whether it got a place. */
static bool open_by_parking(struct world *world, struct caller *caller, const struct tenant *tenant, bool is_durable)
{
    caller->waiter = (struct waiter){.group = group_named(&world->roster, "default"),
                                     .tenant = tenant,
                                     .for_session = true,
                                     .is_durable = is_durable,
                                     .may_borrow = is_durable,
                                     .since = ++world->now};
    for (struct shortage shortage = {0}; share_admit(&world->roster, &caller->waiter, &shortage, NULL) < 0;) {
        struct caller *other = world->callers;
        while (other < world->callers + CALLERS &&
               !(shortage.exists && other->state == SERVED &&
                 share_yielding(&world->roster, other->waiter.granted, &shortage) == YIELDS_ANYWAY))
            other++;
        if (other == world->callers + CALLERS)
            return false;
        REQUIRE(other->waiter.is_durable && other->waiter.tenant != tenant);
        REQUIRE(slots_count_of(&world->roster, NULL, other->waiter.tenant).held > 2);
        queue_take_back(&world->roster, other->waiter.granted, false, 0, world->now);
        other->state = AWAY;
        shortage.exists = false;
    }
    caller->state = WAITING;
    queue_join(&world->roster, &caller->waiter);
    for (int ticks = 0; caller->state == WAITING; ticks++) {
        REQUIRE(ticks < 500);
        tick(world);
    }
    return true;
}

START_TEST(a_share_is_there_whatever_others_have_borrowed)
{
    AUTO(world_free) struct world world = {.seed = (uint64_t)_i};
    AUTO(buffer_free) struct buffer yaml = {0};
    size_t borrowed = 0;
    buffer_append_text(&yaml, "profiles: {default: {pool: {max: 9}}}\nserver: {reserve: 3}\ntenants:\n");
    for (size_t i = 0; i < 3; i++)
        buffer_printf(&yaml, "  t%zu: {tokens: ['sha256:%064zu']}\n", i, i);
    world_configure(&world, buffer_text(&yaml));
    for (int step = 0; step < 400; step++) {
        struct caller *caller = &world.callers[roll(&world, CALLERS)];
        const struct tenant *tenant = &world.config->tenants[roll(&world, 2) ? 0 : roll(&world, 3)];
        bool is_durable = roll(&world, 4) > 0;
        struct census own = slots_count_of(&world.roster, NULL, tenant);
        if (caller->state == SERVED) {
            leave(&world, caller, false);
            continue;
        }
        bool is_open = open_by_parking(&world, caller, tenant, is_durable);
        REQUIRE(is_open || own.held >= 2);
        REQUIRE(!is_open || is_durable || own.held - own.durable < 2);
        REQUIRE(slots_count(&world.roster, NULL).held <= 6);
        borrowed += is_open && own.held >= 2;
    }
    ck_assert_uint_gt(borrowed, 0);
}

void add_pool_tests(TCase *tests)
{
    tcase_add_loop_test(tests, limits_and_order_hold_and_everyone_is_served, 0, SEEDS);
    tcase_add_loop_test(tests, one_failed_start_refuses_nobody_while_others_come_up, 0, 5);
    tcase_add_loop_test(tests, when_every_start_fails_everyone_is_told, 0, 5);
    tcase_add_test(tests, failed_starts_are_tried_ever_less_often);
    tcase_add_test(tests, a_caller_waits_a_little_for_a_busy_sandbox);
    tcase_add_loop_test(tests, a_tenant_gets_its_rate_and_no_more, 0, 5);
    tcase_add_loop_test(tests, rotations_fall_due_however_unevenly_time_is_checked, 0, COUNT(rotations));
    tcase_add_loop_test(tests, a_share_is_there_whatever_others_have_borrowed, 0, SEEDS);
}
