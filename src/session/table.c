#include "session/table.h"

#include "base/clock.h"
#include "base/text.h"
#include "session/records.h"

#include <sys/eventfd.h>

struct sessions *sessions_new(void)
{
    struct sessions *table = malloc(sizeof *table);
    if (!table)
        return NULL;
    *table = (struct sessions){.lock = PTHREAD_MUTEX_INITIALIZER};
    condition_init(&table->changed);
    condition_init(&table->closing);
    return table;
}

void sessions_free(struct sessions *table)
{
    pthread_cond_destroy(&table->changed);
    pthread_cond_destroy(&table->closing);
    free(table->endings);
    free(table);
}

void sessions_wait(struct sessions *table, int64_t milliseconds)
{
    condition_wait(&table->changed, &table->lock, clock_after_ms(milliseconds));
}

struct session *session_named(const struct sessions *table, const struct tenant *tenant, const char *name,
                              bool is_azure)
{
    struct session *session = table->first;
    while (session && !(session->name && session->name_is_azure == is_azure &&
                        tenant_has_name(tenant, &session->tenant) && text_equal(session->name, name)))
        session = session->next;
    return session;
}

/* An id is its holder's only key, so it is compared in constant time. */
static bool has_id(const struct session *session, const char *id)
{
    return session->is_open && strlen(id) == sizeof session->id.text - 1 &&
           sodium_memcmp(session->id.text, id, sizeof session->id.text) == 0;
}

static int fail_ended(const char *reason, sandpool_error **error)
{
    return fail(error, SANDPOOL_E_GONE, "the session has ended: %s; open a new one", reason);
}

int session_fail_ended(const struct session *session, sandpool_error **error)
{
    return fail_ended(session->ending, error);
}

static int find(const struct caller *caller, bool of_anyone, struct session **found, sandpool_error **error)
{
    struct sessions *table = pool_sessions(caller->pool);
    const char *id = caller->session;
    HOLD(&table->lock);
    struct session *session = table->first;
    while (session && !(has_id(session, id) && (of_anyone || tenant_has_name(caller->tenant, &session->tenant))))
        session = session->next;
    session = session ? session : session_named(table, caller->tenant, id, false);
    if (session && session->is_open) {
        session->holds++;
        *found = session;
        return 0;
    }
    for (size_t i = 0; table->endings && i < REMEMBERED_ENDINGS && table->endings[i].reason; i++)
        if ((of_anyone || tenant_has_name(caller->tenant, &table->endings[i].tenant)) &&
            text_equal(table->endings[i].id.text, id))
            return fail_ended(table->endings[i].reason, error);
    return fail_named(error, SANDPOOL_E_NOT_FOUND, "session_not_found",
                      "there is no session '%.64s'; a name is forgotten when its session ends, and sessions do not "
                      "outlive the daemon, so open a new one",
                      id);
}

int session_find(const struct caller *caller, struct session **session, sandpool_error **error)
{
    return find(caller, false, session, error);
}

int session_oversee(const struct caller *caller, struct session **session, sandpool_error **error)
{
    return find(caller, !caller->tenant || caller->tenant->admin, session, error);
}

void session_hold(struct session *session)
{
    HOLD(&session->table->lock);
    session->holds++;
}

static bool release_was_last(struct session *session)
{
    HOLD(&session->table->lock);
    session->last_used = clock_now();
    return --session->holds == 0 && !session->is_listed;
}

void session_release(struct session *session)
{
    if (!session || !release_was_last(session))
        return;
    access_free(&session->access);
    config_release(session->config);
    sandpool_error_free(session->refusal);
    buffer_free(&session->image_name);
    buffer_free(&session->image_id);
    arena_free(&session->arena);
    free(session);
}

void session_unlist(struct session *session)
{
    struct session **link = &session->table->first;
    while (*link != session)
        link = &(*link)->next;
    *link = session->next;
    session->is_listed = false;
    pthread_cond_broadcast(&session->table->changed);
}

void session_return_sandbox_if_done(struct session *session)
{
    if (session->is_wound_up && !session->turns)
        lease_release(&session->lease);
}

static bool begin_end(struct session *session, const char *reason)
{
    struct sessions *table = session->table;
    HOLD(&table->lock);
    if (session->ending)
        return false;
    session->ending = reason;
    table->endings[table->endings_made++ % REMEMBERED_ENDINGS] =
        (struct ending_record){session->id, session->tenant, reason};
    if (session->turns && session->turns->run_event >= 0)
        eventfd_write(session->turns->run_event, 1);
    session_unlist(session);
    return true;
}

bool session_end(struct session *session, const char *reason)
{
    if (!begin_end(session, reason))
        return false;
    access_revoke(&session->access, reason);
    /* Nothing starts one any more. */
    pump_stop(session->pump);
    HOLD(&session->table->lock);
    session->pump = NULL;
    session->is_wound_up = true;
    session_return_sandbox_if_done(session);
    return true;
}

struct caller session_as_caller(const struct session *session)
{
    const struct tenant *tenant = *session->tenant.text ? config_tenant(session->config, session->tenant.text) : NULL;
    return (struct caller){session->pool, tenant, session->id.text, .cancel_fd = -1};
}

void session_expire(struct session *session, const char *reason)
{
    const struct caller caller = session_as_caller(session);
    if (session_end(session, reason))
        record_session(&caller, (struct session_record){"end", .reason = reason}, NULL);
}

int session_pump_locked(struct session *session, struct task *task, sandpool_error **error)
{
    if (session->ending)
        return session_fail_ended(session, error);
    if (!session->pump)
        TRY(pump_start(session->access.multiplexer, &session->pump, error));
    if (task)
        pump_add(session->pump, task);
    return 0;
}

int session_pump(struct session *session, struct task *task, sandpool_error **error)
{
    HOLD(&session->table->lock);
    return session_pump_locked(session, task, error);
}

void session_put_origin(const struct session *session, struct json_writer *json)
{
    json_put_text(json, "tenant", *session->tenant.text ? session->tenant.text : NULL);
    json_put_text(json, "session", session->id.text);
    json_put_text(json, "profile", session->access.profile->name);
    json_put_text(json, "image", buffer_text(&session->image_name));
    json_put_text(json, "image_digest", buffer_text(&session->image_id));
    json_put_text(json, "sandbox", session->sandbox_name);
}
