#include "session/sessions.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "policy/surroundings.h"
#include "session/contexts.h"
#include "session/expiry.h"
#include "session/keyed.h"
#include "session/records.h"
#include "session/turns.h"

#include <strings.h>

enum { CANCEL_CHECK_MS = 100 };

int sandpool_pool_open(const sandpool_config *config, sandpool_pool **pool, sandpool_error **error)
{
    struct sessions *table = sessions_new();
    if (!table)
        return fail_memory(error);
    int result = pool_open(config, table, pool, error);
    if (result < 0)
        sessions_free(table);
    return result;
}

void sandpool_pool_close(sandpool_pool *pool)
{
    if (!pool)
        return;
    struct sessions *table = pool_sessions(pool);
    pool_stop_starting(pool);
    expiry_end_all(table);
    pool_close(pool);
    sessions_free(table);
}

static bool copy_texts(struct arena *arena, const struct texts *texts, struct texts *copy)
{
    *copy = (struct texts){arena_alloc(arena, texts->count * sizeof(char *)), texts->count};
    for (size_t i = 0; copy->items && i < texts->count; i++)
        if (!(copy->items[i] = arena_text(arena, texts->items[i])))
            return false;
    return copy->items;
}

static int new_session(const struct caller *caller, const struct session_options *options, struct session **session,
                       sandpool_error **error)
{
    struct session *made = *session = malloc(sizeof *made);
    if (!made)
        return fail_memory(error);
    *made = (struct session){pool_sessions(caller->pool),    caller->pool,
                             tenant_name_of(caller->tenant), .name_is_azure = options->name_is_azure,
                             .stateful = options->stateful,  .holds = 1};
    bool is_copied =
        (!options->name || (made->name = arena_text(&made->arena, options->name))) &&
        (!options->description || (made->keyed.description = arena_text(&made->arena, options->description))) &&
        copy_texts(&made->arena, &options->variables, &made->variables) &&
        copy_texts(&made->arena, &options->labels, &made->labels);
    return is_copied ? 0 : fail_memory(error);
}

static bool holds_all(const struct texts *whole, const struct texts *part)
{
    for (size_t i = 0; i < part->count; i++) {
        size_t at = 0;
        while (at < whole->count && !text_equal(whole->items[at], part->items[i]))
            at++;
        if (at == whole->count)
            return false;
    }
    return true;
}

/* What is asked for and would not hold is refused, and not passed over. */
static int check_match(const struct session *session, const struct session_options *options, sandpool_error **error)
{
    const char *differs = options->profile && strcasecmp(options->profile, session->access.profile->name) != 0
                              ? "profile"
                          : options->stateful && !session->stateful                  ? "stateful"
                          : !holds_all(&session->variables, &options->variables)     ? "env"
                          : !holds_all(&session->labels, &options->labels)           ? "labels"
                          : options->idle_ms && options->idle_ms != session->idle_ms ? "idle"
                                                                                     : NULL;
    return differs ? fail_named(error, SANDPOOL_E_INVALID, "name_taken",
                                "the session '%s' is open, and its '%s' differs; close it, or take another name",
                                session->name, differs)
                   : 0;
}

/* Gives 1 once `own` is in the list, to be opened. Simultaneous requests for one name share the first one's outcome. */
static int enlist_or_join(const struct caller *caller, const struct session_options *options, struct session *own,
                          struct session **other, sandpool_error **error)
{
    struct sessions *table = own->table;
    HOLD(&table->lock);
    TRY(expiry_start(table, error));
    *other = own->name ? session_named(table, caller->tenant, own->name, own->name_is_azure) : NULL;
    if (!*other) {
        own->next = table->first;
        own->is_listed = true;
        table->first = own;
        return 1;
    }
    (*other)->holds++;
    while (!(*other)->is_open && (*other)->is_listed) {
        if (is_cancelled(caller->cancel_fd))
            return fail_cancelled(error);
        sessions_wait(table, CANCEL_CHECK_MS);
    }
    if ((*other)->refusal && sandpool_error_code((*other)->refusal) != SANDPOOL_E_CANCELLED)
        return fail_like(error, (*other)->refusal);
    return (*other)->is_open ? check_match(*other, options, error) : 0;
}

static int check_options(const struct profile *profile, const struct session_options *options, sandpool_error **error)
{
    if (options->idle_ms > profile->session.idle)
        return fail(error, SANDPOOL_E_LIMIT,
                    "an idle time of %s is above the %s that profile '%s' allows; ask for less, or raise session.idle",
                    show_duration(options->idle_ms).text, show_duration(profile->session.idle).text, profile->name);
    TRY(keyed_check_life(profile, options->life_ms, error));
    return policy_check_variables(profile, &options->variables, error);
}

static int lease_sandbox(const struct caller *caller, const struct session_options *options, struct lease *lease,
                         sandpool_error **error)
{
    const struct profile *profile = NULL;
    TRY(pool_count_request(caller->pool, caller->tenant, error));
    AUTO(config_release_p) const sandpool_config *config = pool_hold_config(caller->pool);
    TRY(pool_need_profile(config, caller->tenant, options->profile, &profile, error));
    TRY(check_options(profile, options, error));
    TRY(pool_lease_for_session(caller->pool, caller->tenant, profile, caller->cancel_fd, lease, error));
    /* A reload may have come between. */
    return check_options(lease->sandbox->profile, options, error);
}

static int open_new(const struct caller *caller, const struct session_options *options, struct session *session,
                    sandpool_error **error)
{
    AUTO(lease_release) struct lease lease = {0};
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    int result = lease_sandbox(caller, options, &lease, &cause);
    HOLD(&session->table->lock);
    if (result < 0) {
        fail_like(&session->refusal, cause);
        session_unlist(session);
        return fail_with(error, &cause);
    }
    const struct sandbox *sandbox = lease.sandbox;
    session->id = pool_new_session_id(caller->pool);
    session->config = config_hold(lease.config);
    session->access = sandbox_access(lease.sandbox);
    session->idle_ms = options->idle_ms ? options->idle_ms : sandbox->profile->session.idle;
    memcpy(session->sandbox_name, sandbox->conversation.link->name, sizeof session->sandbox_name);
    buffer_append_text(&session->image_name, buffer_text(&sandbox->image_name));
    buffer_append_text(&session->image_id, buffer_text(&sandbox->image_id));
    if (options->description)
        keyed_begin(session, options->life_ms);
    session->lease = lease;
    lease = (struct lease){0};
    session->is_open = true;
    pthread_cond_broadcast(&session->table->changed);
    return 1;
}

static int open_or_join(const struct caller *caller, const struct session_options *options, struct id *id,
                        sandpool_error **error)
{
    AUTO(session_release_p) struct session *own = NULL;
    if (!pool_is_warm(caller->pool))
        return fail(error, SANDPOOL_E_INVALID, "sessions need a warm pool; call sandpool_pool_warm first");
    TRY(new_session(caller, options, &own, error));
    for (;;) {
        AUTO(session_release_p) struct session *other = NULL;
        int is_new = enlist_or_join(caller, options, own, &other, error);
        TRY(is_new > 0 ? open_new(caller, options, own, error) : is_new);
        if (is_new || other->is_open) {
            *id = is_new ? own->id : other->id;
            return is_new;
        }
    }
}

int session_open(const struct caller *caller, struct session_options options, struct id *id, sandpool_error **error)
{
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    int result = open_or_join(caller, &options, id, &cause);
    const struct session_record record = {"open", result < 0 ? "" : id->text, .env = &options.variables,
                                          .name = options.name_is_azure ? NULL : options.name};
    return result == 0 ? 0 : record_outcome(caller, record, result, &cause, error);
}

int session_find_azure(const struct caller *caller, const char *identifier, struct id *id, sandpool_error **error)
{
    struct sessions *table = pool_sessions(caller->pool);
    HOLD(&table->lock);
    const struct session *session = session_named(table, caller->tenant, identifier, true);
    if (!session || !session->is_open)
        return fail_named(error, SANDPOOL_E_NOT_FOUND, "session_not_found", "there is no session '%.128s'", identifier);
    *id = session->id;
    return 0;
}

bool session_is_here(const struct caller *caller, const char *name, bool is_azure)
{
    struct sessions *table = pool_sessions(caller->pool);
    HOLD(&table->lock);
    return session_named(table, caller->tenant, name, is_azure);
}

static struct session_record record_of(const char *action, const struct session *session)
{
    return (struct session_record){action, .session = session ? session->id.text : NULL};
}

int session_close(const struct caller *caller, sandpool_error **error)
{
    AUTO(session_release_p) struct session *session = NULL;
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    int result = session_oversee(caller, &session, &cause);
    if (result == 0)
        session_end(session, "it was closed");
    return record_outcome(caller, record_of("close", session), result, &cause, error);
}

int session_cancel(const struct caller *caller, sandpool_error **error)
{
    AUTO(session_release_p) struct session *session = NULL;
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    int result = session_find(caller, &session, &cause);
    if (result == 0 && !turn_cancel_run(session))
        access_cancel(&session->access, CHANNEL_READ);
    return record_outcome(caller, record_of("cancel", session), result, &cause, error);
}

int session_restart(const struct caller *caller, sandpool_error **error)
{
    AUTO(turn_end) struct session_turn turn = {0};
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    int result = turn_seize(caller, &turn, &cause);
    if (result == 0) {
        access_cancel(&turn.session->access, CHANNEL_READ);
        contexts_forget_interpreters(turn.session);
        result = sandbox_kill_processes(turn.session->lease.sandbox, &cause);
    }
    return record_outcome(caller, record_of("restart", turn.session), result, &cause, error);
}

static void put_session(struct json_writer *json, const struct session *session, size_t own_holds)
{
    bool is_idle = session->holds == own_holds && session->running == 0;
    json_open(json, NULL, '{');
    json_put_text(json, "id", session->id.text);
    json_put_text(json, "name", session->name_is_azure ? NULL : session->name);
    json_put_text(json, "profile", session->access.profile->name);
    json_put_text(json, "tenant", *session->tenant.text ? session->tenant.text : NULL);
    json_put_text(json, "sandbox", session->sandbox_name);
    json_put_bool(json, "stateful", session->stateful);
    json_put_bool(json, "busy", session->holds > own_holds);
    json_put_integer(json, "runs", session->runs);
    json_put_integer(json, "processes", (int64_t)session->running);
    json_put_integer(json, "idle_s", is_idle ? (clock_now() - session->last_used) / 1000000 : 0);
    json_put_thousandths(json, "idle_limit_s", (uint64_t)session->idle_ms);
    json_open(json, "labels", '{');
    for (size_t i = 0; i < session->labels.count; i++) {
        const char *label = session->labels.items[i];
        char name[MAX_NAME_LENGTH + 1];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(label, "="), label);
        json_put_text(json, name, strchr(label, '=') + 1);
    }
    json_close(json, '}');
    json_close(json, '}');
}

int session_describe(const struct caller *caller, struct json_writer *json, sandpool_error **error)
{
    AUTO(session_release_p) struct session *session = NULL;
    TRY(session_oversee(caller, &session, error));
    HOLD(&session->table->lock);
    put_session(json, session, 1);
    return 0;
}

void sessions_describe(const struct caller *caller, struct json_writer *json)
{
    struct sessions *table = pool_sessions(caller->pool);
    const struct tenant *tenant = caller->tenant;
    HOLD(&table->lock);
    json_open(json, "sessions", '[');
    for (const struct session *session = table->first; session; session = session->next)
        if (session->is_open && (!tenant || tenant->admin || tenant_has_name(tenant, &session->tenant)))
            put_session(json, session, 0);
    json_close(json, ']');
}
