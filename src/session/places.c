#include "session/places.h"

#include "base/clock.h"
#include "session/claims.h"
#include "session/saving.h"

#include <strings.h>

enum { CANCEL_CHECK_MS = 100 };

struct notes {
    struct sessions *table;
    int64_t daemons;
    struct buffer counts; /* of struct tenant_count */
};

static void add_count(struct buffer *counts, const char *tenant, int64_t more)
{
    struct tenant_count wanted = {.count = more};
    for (size_t i = 0; i < BUFFER_COUNT(counts, struct tenant_count); i++) {
        struct tenant_count *each = &BUFFER_ITEMS(counts, struct tenant_count)[i];
        if (strcasecmp(each->tenant.text, tenant) == 0) {
            each->count += more;
            return;
        }
    }
    snprintf(wanted.tenant.text, sizeof wanted.tenant.text, "%s", tenant);
    buffer_append(counts, &wanted, sizeof wanted);
}

static void put_counts(struct json_writer *json, const void *counts)
{
    const struct buffer *list = counts;
    for (size_t i = 0; i < BUFFER_COUNT(list, struct tenant_count); i++)
        json_put_integer(json, BUFFER_ITEMS(list, struct tenant_count)[i].tenant.text,
                         BUFFER_ITEMS(list, struct tenant_count)[i].count);
}

/* Those that are still opening count. So of two daemons that go for the last place, at least one hears of the other. */
static void compose_notes(void *context, struct buffer *text)
{
    struct sessions *table = ((struct notes *)context)->table;
    AUTO(buffer_free) struct buffer counts = {0};
    HOLD(&table->lock);
    for (const struct session *each = table->first; each; each = each->next)
        if (*each->tenant.text)
            add_count(&counts, each->tenant.text, 1);
    text->failed |= counts.failed || !json_compose(text, put_counts, &counts);
}

static void hear_notes(void *context, const char *text)
{
    struct notes *notes = context;
    AUTO(json_object_put_p) json_object *counts = json_tokener_parse(text);
    notes->daemons++;
    if (json_object_is_type(counts, json_type_object)) {
        json_object_object_foreach (counts, tenant, count)
            add_count(&notes->counts, tenant, json_object_get_int(count) & UINT16_MAX);
    }
}

int places_compare_notes(sandpool_pool *pool, sandpool_error **error)
{
    struct notes notes = {.table = pool_sessions(pool)};
    int result = store_announce(notes.table->store, compose_notes, hear_notes, &notes, error);
    if (result == 0)
        pool_note_other_daemons(pool, notes.daemons, &notes.counts);
    buffer_free(&notes.counts);
    return result;
}

/* The lowest goes first. */
static int harm_of_parking(const struct session *session)
{
    return session->turns                 ? 3
           : !session_is_idle(session, 0) ? 2
                                          : session->running + (size_t)session->processes_seen > 0;
}

struct session *places_choose(const struct sessions *table, const struct shortage *shortage, bool *must_go,
                              bool *is_coming)
{
    struct session *best = NULL;
    for (struct session *each = table->first; each; each = each->next) {
        if (!each->is_durable || clock_now() < each->retry_at)
            continue;
        enum yielding yielding = each->is_open ? lease_yielding(&each->lease, shortage) : YIELDS_NEVER;
        *is_coming |= yielding != YIELDS_NEVER && (each->chores > 0 || each->running == 0);
        if (yielding == YIELDS_NEVER || each->chores > 0 || each->is_gated ||
            (yielding == YIELDS_IF_IDLE && harm_of_parking(each) > 1))
            continue;
        if (!best || harm_of_parking(each) < harm_of_parking(best) ||
            (harm_of_parking(each) == harm_of_parking(best) && each->last_used < best->last_used)) {
            best = each;
            *must_go = yielding == YIELDS_ANYWAY;
        }
    }
    return best;
}

/* Whether another is between two states, and so holds a place that will soon be free, or an idle session's. */
static bool some_are_moving(const struct sessions *table, const struct session *own)
{
    for (const struct session *each = table->first; each; each = each->next)
        if (each != own && !each->is_open && each->will_be_durable && each->has_asked_pool)
            return true;
    return table->vacating > 0;
}

/* Gives 1 if it is worth asking the pool again. */
static int make_room(struct session *seeker, const struct shortage *shortage, bool may_wait, uint64_t freed_before)
{
    struct sessions *table = seeker->table;
    bool must_go = false;
    bool is_coming = false;
    pthread_mutex_lock(&table->lock);
    seeker->has_asked_pool = false;
    bool has_changed = table->places_freed != freed_before;
    struct session *chosen = has_changed ? NULL : places_choose(table, shortage, &must_go, &is_coming);
    is_coming = may_wait && (is_coming || some_are_moving(table, seeker));
    if (chosen) {
        chosen->holds++;
        chosen->chores++;
    } else if (is_coming && !has_changed) {
        table->seekers++;
        sessions_wait(table, CANCEL_CHECK_MS);
        table->seekers--;
    }
    pthread_mutex_unlock(&table->lock);
    if (!chosen)
        return is_coming || has_changed;
    const struct caller caller = session_as_caller(chosen);
    session_park(&caller, chosen, must_go ? PARK_AT_ONCE : PARK_IF_IDLE, PLACE_NEEDED, NULL);
    pthread_mutex_lock(&table->lock);
    chosen->chores--;
    pthread_mutex_unlock(&table->lock);
    session_let_go(chosen);
    return 1;
}

static uint64_t begin_asking(struct session *session, bool is_durable)
{
    HOLD(&session->table->lock);
    session->will_be_durable = is_durable;
    session->has_asked_pool = true;
    return session->table->places_freed;
}

int session_take_place(const struct caller *caller, struct session *session, const struct profile *profile,
                       bool is_durable, sandpool_error **error)
{
    AUTO(config_release_p) const sandpool_config *config = pool_hold_config(caller->pool);
    const struct tenant *tenant = caller->tenant;
    struct session_wish wish = {tenant, profile, caller->cancel_fd, .is_durable = is_durable};
    int64_t deadline = clock_after_ms(config->server.queue_timeout);
    /* A borrowed place is taken back past the quota too, which must not happen again and again. */
    wish.may_borrow = is_durable && tenant &&
                      store_check_quota(session->table->store, &session->tenant,
                                        claim_quota(caller->pool, &session->tenant), NULL) == 0;
    if (config->store.shared_limits && tenant && (tenant->max_sessions || tenant->max_sandboxes))
        TRY(places_compare_notes(caller->pool, error));
    for (;;) {
        AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
        struct shortage shortage = {0};
        struct lease lease = {0};
        uint64_t freed = begin_asking(session, is_durable);
        if (pool_lease_for_session(caller->pool, wish, &lease, &shortage, &cause) == 0) {
            session_take_lease(session, &lease);
            return 0;
        }
        if (!shortage.exists || clock_now() > deadline || session->table->is_leaving)
            return fail_with(error, &cause);
        if (is_cancelled(caller->cancel_fd))
            return fail_cancelled(error);
        bool has_reserve = shortage.own == 0 && !shortage.is_own_limit && !wish.may_use_reserve;
        if (make_room(session, &shortage, !has_reserve, freed))
            continue;
        if (!has_reserve)
            return fail_with(error, &cause);
        wish.may_use_reserve = true;
    }
}
