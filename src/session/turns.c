#include "session/turns.h"

#include "base/clock.h"
#include "base/units.h"
#include "session/claims.h"

#include <sys/eventfd.h>

enum { CANCEL_CHECK_MS = 100, MOST_WAITING = 32, URGENT_GRACE_MS = 2000 };

static int check_budget(const struct session *session, sandpool_error **error)
{
    const struct session_settings *budget = &session->access.profile->session;
    bool out_of_runs = budget->max_runs && session->runs >= budget->max_runs;
    if (!out_of_runs && (!budget->max_time || session->spent < budget->max_time * 1000))
        return 0;
    return fail(error, SANDPOOL_E_BUDGET,
                "the session has used up its %s%s; its files can still be fetched, but code needs a new session",
                out_of_runs ? show_count(budget->max_runs).text : show_duration(budget->max_time).text,
                out_of_runs ? " runs" : " of running time");
}

int turn_count_process(struct session *session, sandpool_error **error)
{
    HOLD(&session->table->lock);
    TRY(check_budget(session, error));
    session->runs++;
    return 0;
}

static void leave_queue(struct session *session, const struct turn *turn)
{
    struct turn **link = &session->turns;
    while (*link != turn)
        link = &(*link)->next;
    *link = turn->next;
    if (session->turns)
        pthread_cond_broadcast(&session->table->changed);
    session_return_sandbox_if_done(session);
}

/* Those whose caller has gone leave within a moment, and take no place meanwhile. */
static bool queue_is_full(const struct session *session)
{
    int count = 0;
    for (const struct turn *turn = session->turns; turn; turn = turn->next)
        count++;
    for (const struct turn *turn = session->turns; turn && count > MOST_WAITING; turn = turn->next)
        count -= turn != session->turns && is_cancelled(turn->cancel_fd);
    return count > MOST_WAITING;
}

static bool cancel_run(const struct session *session)
{
    bool has_run = session->turns && session->turns->kind == TURN_RUN && session->turns->run_event >= 0;
    if (has_run)
        eventfd_write(session->turns->run_event, 1);
    return has_run;
}

static int join_queue(struct session *session, struct turn *turn, sandpool_error **error)
{
    struct turn **link = &session->turns;
    if (turn->kind == TURN_RUN && queue_is_full(session))
        return fail(error, SANDPOOL_E_BUSY, "%d requests already wait for this session; try again shortly",
                    MOST_WAITING);
    if (turn->kind == TURN_RESTART)
        cancel_run(session);
    while (*link && (turn->kind < TURN_URGENT || link == &session->turns))
        link = &(*link)->next;
    turn->next = *link;
    *link = turn;
    return 0;
}

static int wait_for_turn(struct session *session, const struct turn *turn, sandpool_error **error)
{
    int64_t grace_end = turn->kind == TURN_URGENT ? clock_after_ms(URGENT_GRACE_MS) : INT64_MAX;
    for (bool has_waited = false; !session->ending; has_waited = true) {
        if (has_waited && is_cancelled(turn->cancel_fd))
            return fail_cancelled(error);
        if (session->turns == turn)
            break;
        if (clock_now() >= grace_end)
            cancel_run(session);
        sessions_wait(session->table, CANCEL_CHECK_MS);
    }
    if (session->ending)
        return session->is_vacated ? 0 : session_fail_ended(session, error);
    if (sandbox_condition(session->lease.sandbox) == SANDBOX_UNFIT)
        return SANDPOOL_E_SANDBOX;
    TRY(turn->kind == TURN_RUN ? check_budget(session, error) : 0);
    return 1;
}

static int queue_up(struct session *session, struct session_turn *own, sandpool_error **error)
{
    HOLD(&session->table->lock);
    TRY(join_queue(session, &own->turn, error));
    int result = wait_for_turn(session, &own->turn, error);
    if (result <= 0)
        leave_queue(session, &own->turn);
    session->holds += result > 0;
    int64_t max_time = session->access.profile->session.max_time;
    own->deadline = max_time ? clock_after_ms(max_time) - session->spent : 0;
    return result;
}

static bool is_upkeep(const struct turn *turn)
{
    return turn->kind == TURN_UPKEEP || turn->kind == TURN_URGENT;
}

int turn_wait(struct session *session, struct turn wanted, struct session_turn *turn, sandpool_error **error)
{
    AUTO(close_p) int own_event = is_upkeep(&wanted) ? wanted.run_event = eventfd(0, EFD_CLOEXEC) : -1;
    if (is_upkeep(&wanted) && own_event < 0)
        return fail_errno(error, "cannot wait for the session");
    turn->turn = wanted;
    int result = queue_up(session, turn, error);
    if (result == SANDPOOL_E_SANDBOX) {
        session_abandon(session, SANDBOX_LOST);
        return session->is_vacated ? 0 : session_fail_ended(session, error);
    }
    if (result > 0) {
        turn->session = session;
        turn->turn.run_event = is_upkeep(&wanted) ? TAKE_FD(own_event) : wanted.run_event;
    }
    return result;
}

void turn_end(struct session_turn *turn)
{
    struct session *session = TAKE(turn->session);
    if (!session)
        return;
    pthread_mutex_lock(&session->table->lock);
    AUTO(close_p) int own_event = is_upkeep(&turn->turn) ? turn->turn.run_event : -1;
    turn->turn.run_event = -1;
    pthread_mutex_unlock(&session->table->lock);
    if (sandbox_is_broken(session->lease.sandbox))
        session_abandon(session, SANDBOX_LOST);
    pthread_mutex_lock(&session->table->lock);
    if (turn->began) {
        session->runs++;
        session->spent += clock_now() - turn->began;
    }
    leave_queue(session, &turn->turn);
    pthread_mutex_unlock(&session->table->lock);
    (is_upkeep(&turn->turn) ? session_let_go : session_release)(session);
}

bool turn_cancel_run(struct session *session)
{
    HOLD(&session->table->lock);
    return cancel_run(session);
}

int64_t turn_count_repeats(struct session_turn *turn, uint64_t fingerprint)
{
    struct session *session = turn->session;
    session->recent_code[session->codes_seen++ % MOST_REPEATS] = fingerprint;
    int64_t count = 0;
    for (size_t i = 0; i < MOST_REPEATS && i < session->codes_seen; i++)
        count += session->recent_code[i] == fingerprint;
    return count;
}
