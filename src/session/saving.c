#include "session/saving.h"

#include "base/clock.h"
#include "sandbox/state.h"
#include "session/claims.h"
#include "session/facts.h"
#include "session/interpreters.h"
#include "session/records.h"

#include <sys/param.h>

enum { MOST_TRIES = 3, FIRST_RETRY_MS = 1000, LAST_RETRY_MS = 30000, SHORTEST_RESUMED_LIFE_MS = 300000 };

struct capture {
    struct session *session;
    struct sandbox *sandbox;
    int cancel_fd;
    bool stays_stopped, is_last;
    bool has_failed_variables, has_threads;
    struct contexts contexts; /* as they were at its start */
    struct sandbox_survey survey;
    struct checkpoint_writer *writer;
    struct spool *spool;
};

static void capture_free(struct capture *capture)
{
    writer_free_p(&capture->writer);
}

static void begin_capture(struct capture *capture, const struct session_turn *turn, bool stops, struct spool *spool)
{
    struct session *session = turn->session;
    HOLD(&session->table->lock);
    *capture = (struct capture){session,
                                session->lease.sandbox,
                                turn->turn.run_event,
                                stops || session->is_paused,
                                .contexts = session->contexts,
                                .spool = spool};
}

static void put_facts(struct json_writer *json, const void *context)
{
    const struct capture *capture = context;
    facts_put_portable(json, capture->session);
    contexts_put(json, &capture->contexts);
}

/* Gives whether it was closed. */
static bool set_gate(struct session *session, bool closes, size_t *holds)
{
    HOLD(&session->table->lock);
    bool was_closed = session->is_gated;
    session->is_gated = closes;
    *holds = session->holds;
    if (!closes)
        pthread_cond_broadcast(&session->table->changed);
    return was_closed;
}

/* Gives 1, or 0 if a request that was under way has changed the files meanwhile, as a move could hide one. */
static int try_files(struct capture *capture, bool may_race, sandpool_error **error)
{
    struct store *store = capture->session->table->store;
    AUTO(buffer_free) struct buffer facts = {0};
    AUTO(keys_free) struct store_keys keys = {0};
    struct sandbox_survey again;
    struct byte_sink sink;
    writer_free_p(&capture->writer);
    capture->writer = NULL;
    TRY(json_compose(&facts, put_facts, capture) ? store_keys(store, &keys, error) : fail_memory(error));
    TRY(spool_open(store, capture->spool, &sink, error));
    TRY(writer_open(&keys, sink, facts.data, &capture->spool->facts.mark, &capture->writer, error));
    sink = writer_sink(capture->writer);
    TRY(sandbox_save_files(capture->sandbox, &sink, &capture->survey, error));
    capture->spool->facts.fingerprint = capture->survey.fingerprint;
    TRY(may_race ? sandbox_save_files(capture->sandbox, NULL, &again, error) : 0);
    return !may_race || again.fingerprint == capture->survey.fingerprint;
}

static int write_files(struct capture *capture, sandpool_error **error)
{
    enum { OWN_HOLDS = 2 };
    size_t holds = 0;
    bool was_gated = set_gate(capture->session, true, &holds);
    int result = sandbox_pause(capture->sandbox, true, error);
    for (int tries = 1; result == 0; tries++)
        result = try_files(capture, holds > OWN_HOLDS && tries < MOST_TRIES, error);
    if (!capture->stays_stopped)
        sandbox_pause(capture->sandbox, false, NULL);
    if (!was_gated)
        set_gate(capture->session, false, &holds);
    TRY(result);
    return writer_end_section(capture->writer, &(struct section_note){.count = capture->survey.left_out}, error);
}

static int write_variables(struct capture *capture, const struct context *context, uint64_t *room,
                           sandpool_error **error)
{
    AUTO(buffer_free) struct buffer left_out = {0};
    struct variables_order order = {context->language,
                                    {context->kind, context->place, context->interpreter, NULL},
                                    capture->session->variables,
                                    capture->cancel_fd,
                                    room,
                                    &left_out};
    int is_saved =
        sandbox_save_variables(capture->sandbox, &order, capture->is_last, writer_sink(capture->writer), error);
    if (capture->stays_stopped)
        sandbox_pause(capture->sandbox, true, NULL);
    TRY(is_saved);
    capture->has_failed_variables |= !is_saved;
    capture->has_threads |= is_saved == SAVED_BESIDE_THREADS;
    return writer_end_section(capture->writer, &(struct section_note){!is_saved, left_out}, error);
}

static int write_all_of_it(struct capture *capture, sandpool_error **error)
{
    uint64_t room = profile_most_variable_bytes(capture->sandbox->profile);
    TRY(write_files(capture, error));
    for (size_t i = 0; i < WIRE_INTERPRETERS; i++) {
        const struct context *context = &capture->contexts.places[i];
        if (context->language && context->kind == WIRE_PYTHON_CELL && context->interpreter)
            TRY(write_variables(capture, context, &room, error));
    }
    return writer_finish(capture->writer, error);
}

int session_capture(struct session_turn *turn, bool only_files, struct spool *spool, sandpool_error **error)
{
    AUTO(capture_free) struct capture capture;
    begin_capture(&capture, turn, false, spool);
    for (size_t i = 0; only_files && i < WIRE_INTERPRETERS; i++)
        capture.contexts.places[i].interpreter = 0;
    return write_all_of_it(&capture, error);
}

static void forget_use(struct session *session)
{
    HOLD(&session->table->lock);
    session->used_since = 0;
}

static void note_processes(struct session *session, int64_t count)
{
    HOLD(&session->table->lock);
    session->processes_seen = count;
}

static int save_if_changed(struct session_turn *turn, bool stops, enum holding holding, sandpool_error **error)
{
    struct session *session = turn->session;
    AUTO(spool_free) struct spool spool = {.fd = -1};
    AUTO(capture_free) struct capture capture;
    begin_capture(&capture, turn, stops, &spool);
    capture.is_last = holding != KEEP_HOLDING;
    uint64_t mark = contexts_mark(&capture.contexts);
    bool has_changed = mark != session->saved_contexts || session->must_save_again;
    if (!has_changed) {
        TRY(stops ? sandbox_pause(capture.sandbox, true, error) : 0);
        TRY(sandbox_save_files(capture.sandbox, NULL, &capture.survey, error));
        has_changed = !claim_has_files(session, capture.survey.fingerprint);
    }
    TRY(has_changed ? write_all_of_it(&capture, error) : 0);
    note_processes(session, capture.survey.processes);
    /* After a failure, the store may say anything that was sent to it. */
    bool must_publish = has_changed || stops || !session->is_durable || session->failures > 0;
    TRY(must_publish ? claim_publish(session, has_changed ? &spool : NULL, holding, error)
                     : claim_confirm(session, error));
    session->saved_contexts = mark;
    session->must_save_again = capture.has_threads || capture.has_failed_variables;
    if (capture.has_failed_variables) {
        metrics_count(&pool_audit(session->pool)->metrics, METRIC_CHECKPOINTS, 1, LABELS("without_variables"));
        watch_report(pool_watch(session->pool),
                     "session %.8s... has a checkpoint without its variables, which could not be pickled within "
                     "limits.memory and limits.timeout",
                     session->id.text);
    }
    return capture.has_failed_variables ? SAVED_WITHOUT_VARIABLES : has_changed ? SAVED : UNCHANGED;
}

/* Gives whether this failure is the first in a row. */
static bool note_outcome(struct session *session, bool has_failed)
{
    HOLD(&session->table->lock);
    if (has_failed)
        session->used_since = clock_after_ms(-session->access.profile->session.checkpoint_every);
    session->retry_at =
        has_failed ? clock_after_ms(MIN(FIRST_RETRY_MS << MIN(session->failures, 8), LAST_RETRY_MS)) : 0;
    session->failures = has_failed ? session->failures + 1 : 0;
    return session->failures == 1;
}

static int save(struct session_turn *turn, bool stops, enum holding holding, sandpool_error **error)
{
    struct session *session = turn->session;
    struct metrics *metrics = &pool_audit(session->pool)->metrics;
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    TRY(claim_check_profile(session->access.profile, error));
    forget_use(session);
    int result = save_if_changed(turn, stops, holding, &cause);
    bool is_first = note_outcome(session, result < 0);
    if (result == SAVED || (result < 0 && result != SANDPOOL_E_CANCELLED))
        metrics_count(metrics, METRIC_CHECKPOINTS, 1, LABELS(result < 0 ? "error" : "ok"));
    if (result >= 0)
        return result;
    if (claim_is_lost(session))
        session_abandon(session, "another daemon has taken it over");
    else if (is_first && result != SANDPOOL_E_CANCELLED)
        watch_report(pool_watch(session->pool), "session %.8s... has no new checkpoint: %s", session->id.text,
                     sandpool_error_message(cause));
    return fail_with(error, &cause);
}

int turn_checkpoint(struct session_turn *turn, sandpool_error **error)
{
    return save(turn, false, KEEP_HOLDING, error);
}

static void set_paused(struct session *session, bool is_paused)
{
    HOLD(&session->table->lock);
    if (session->keyed.description && is_paused != session->is_paused)
        session->keyed.paused_ms = is_paused ? clock_wall_ms() : 0;
    session->is_paused = is_paused;
}

int turn_pause(struct session_turn *turn, bool only_files, sandpool_error **error)
{
    struct session *session = turn->session;
    bool was_paused = session->is_paused;
    TRY(claim_check_profile(session->access.profile, error));
    if (only_files) {
        contexts_forget_interpreters(session);
        TRY(sandbox_kill_processes(session->lease.sandbox, error));
    }
    set_paused(session, true);
    int result = save(turn, true, KEEP_HOLDING, error);
    if (result < 0 && !was_paused) {
        set_paused(session, false);
        sandbox_pause(session->lease.sandbox, false, NULL);
    }
    return MIN(result, 0);
}

void keyed_resume(struct session *session)
{
    struct keyed_facts *keyed = &session->keyed;
    if (keyed->paused_ms)
        keyed->ends_ms =
            clock_wall_ms() + MIN(MAX(keyed->rules.life_ms, SHORTEST_RESUMED_LIFE_MS), keyed->profile->session.idle);
    keyed->paused_ms = 0;
    session->life_end = keyed->description ? clock_after_ms(keyed->ends_ms - clock_wall_ms()) : 0;
}

int turn_resume(struct session_turn *turn, sandpool_error **error)
{
    struct session *session = turn->session;
    TRY(sandbox_pause(session->lease.sandbox, false, error));
    pthread_mutex_lock(&session->table->lock);
    keyed_resume(session);
    session->is_paused = false;
    pthread_mutex_unlock(&session->table->lock);
    /* If this fails, the next checkpoint says it. */
    if (session->keyed.description)
        claim_publish(session, NULL, KEEP_HOLDING, NULL);
    return 0;
}

bool session_is_idle(const struct session *session, size_t own_holds)
{
    return session->is_paused || (session->holds == own_holds && session->running == 0);
}

/* With the gate closed, no run can slip in ahead of its turn. */
static bool close_gate_if_idle(struct session *session)
{
    HOLD(&session->table->lock);
    bool is_idle = !session->is_gated && !session->turns && session_is_idle(session, 1);
    session->is_gated |= is_idle;
    return is_idle;
}

/* While the store fails, each new try must not cost the session a run. */
static enum turn_kind turn_for(struct session *session, enum parking parking)
{
    HOLD(&session->table->lock);
    return parking == PARK_AT_ONCE && (session->failures == 0 || session->table->is_leaving) ? TURN_URGENT
                                                                                             : TURN_UPKEEP;
}

int session_park(const struct caller *caller, struct session *session, enum parking parking, const char *reason,
                 sandpool_error **error)
{
    AUTO(turn_end) struct session_turn turn = {0};
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    if (parking == PARK_IF_IDLE && !close_gate_if_idle(session))
        return 0;
    int has_turn = turn_wait_for_upkeep(session, turn_for(session, parking), caller->cancel_fd, &turn, error);
    if (has_turn < 0 && parking == PARK_IF_IDLE)
        set_gate(session, false, &(size_t){0});
    if (has_turn <= 0)
        return has_turn < 0 ? has_turn : 1;
    set_gate(session, true, &(size_t){0});
    access_freeze(&session->access, true);
    int result = save(
        &turn, true, parking == PARK_AT_ONCE || parking == PARK_TO_HAND_OVER ? RELEASE_FORCED : RELEASE_PARKED, &cause);
    if (result >= 0) {
        metrics_count(&pool_audit(session->pool)->metrics, METRIC_PARKINGS, 1, NO_LABELS);
        session_end(session, reason_parked);
    } else {
        if (!session->is_paused)
            sandbox_pause(session->lease.sandbox, false, NULL);
        access_freeze(&session->access, false);
        set_gate(session, false, &(size_t){0});
    }
    return record_outcome(caller, (struct session_record){"park", session->id.text, .reason = reason},
                          result < 0 ? result : 1, &cause, error);
}
