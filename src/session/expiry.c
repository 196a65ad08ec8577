#include "session/expiry.h"

#include "base/clock.h"
#include "base/thread.h"

enum { TEND_EVERY_MS = 1000 };

static const char *reason_to_end(struct session *session)
{
    const struct profile *profile = session->access.profile;
    if (!session->stale_since && lease_is_stale(&session->lease))
        session->stale_since = clock_now();
    if (session->running > 0)
        session->last_used = clock_now();
    if (session->table->is_closing)
        return "the pool closed";
    if (*session->tenant.text && !pool_has_tenant(session->pool, session->tenant.text))
        return "its tenant was removed";
    if (session->stale_since && clock_now() - session->stale_since >= profile->rotation.drain * 1000)
        return "its sandbox was rotated, and rotation.drain ran out";
    if (session->life_end && clock_now() >= session->life_end)
        return "its timeout has passed";
    if (!session->life_end && session->holds == 0 && clock_now() - session->last_used > session->idle_ms * 1000)
        return session->idle_ms < profile->session.idle ? "it was idle for longer than it had asked to be kept"
                                                        : "it was idle for longer than session.idle";
    return !session->turns && sandbox_condition(session->lease.sandbox) == SANDBOX_UNFIT ? SANDBOX_LOST : NULL;
}

/* Under the lock, which it lets go of for each that it ends. */
static void end_those_due(struct sessions *table)
{
    for (struct session *session = table->first; session;) {
        const char *reason = session->is_open ? reason_to_end(session) : NULL;
        if (!reason) {
            session = session->next;
            continue;
        }
        session->holds++;
        pthread_mutex_unlock(&table->lock);
        session_expire(session, reason);
        session_release(session);
        pthread_mutex_lock(&table->lock);
        session = table->first;
    }
}

static void *tend(void *context)
{
    struct sessions *table = context;
    HOLD(&table->lock);
    while (!table->is_closing) {
        for (int64_t next = clock_after_ms(TEND_EVERY_MS); !table->is_closing && clock_now() < next;)
            condition_wait(&table->closing, &table->lock, next);
        end_those_due(table);
    }
    end_those_due(table);
    return NULL;
}

int expiry_start(struct sessions *table, sandpool_error **error)
{
    if (!table->endings && !(table->endings = calloc(REMEMBERED_ENDINGS, sizeof *table->endings)))
        return fail_memory(error);
    if (table->has_tender || (table->has_tender = thread_start(tend, table, &table->tender)))
        return 0;
    errno = EAGAIN;
    return fail_errno(error, "cannot open a session");
}

void expiry_end_all(struct sessions *table)
{
    pthread_mutex_lock(&table->lock);
    table->is_closing = true;
    pthread_cond_signal(&table->closing);
    pthread_mutex_unlock(&table->lock);
    if (table->has_tender)
        pthread_join(table->tender, NULL);
}
