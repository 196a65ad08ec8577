/* A pool's sessions: those that have a sandbox, or are getting one. Only this folder and src/run see inside one. */
#pragma once

#include "base/digest.h"
#include "base/lock.h"
#include "sandbox/pump.h"
#include "session/caller.h"
#include "session/context_state.h"
#include "session/options.h"
#include "session/report.h"
#include "store/store.h"

enum { REMEMBERED_ENDINGS = 4096 };

#define SANDBOX_LOST "its sandbox was lost"

enum turn_kind {
    TURN_RUN,
    TURN_UPKEEP,  /* sandpool's own work, which waits as a run does */
    TURN_URGENT,  /* the same, but it goes next, and after a moment cancels the present run */
    TURN_RESTART, /* it goes next, and cancels that at once */
};

/* A place in a session's queue of runs. */
struct turn {
    struct turn *next;
    enum turn_kind kind;
    int run_event; /* an eventfd that cancels its work; -1 for none */
    int cancel_fd;
};

struct session {
    struct sessions *table;
    sandpool_pool *pool;
    struct tenant_name tenant;
    struct arena arena;
    struct texts variables, labels; /* each NAME=value */
    const char *name;               /* NULL for none */
    bool name_is_azure;             /* an identifier of that protocol, which no other finds */
    bool stateful;

    /* These do not change once it is open. */
    bool is_shell;     /* a parked one's facts alone, which one thread has read from the store */
    bool is_elsewhere; /* of a shell that is being described: another daemon holds it */
    struct id id;
    const char *profile_name;
    const sandpool_config *config; /* held; it keeps this one through reloads */
    struct access access;
    int64_t idle_ms;
    char sandbox_name[sizeof((struct link *)0)->name];
    struct buffer image_name, image_id;

    /* These are under the table's lock. */
    struct session *next;
    size_t holds; /* of requests and streams, which keep it from being idle */
    bool is_open, is_listed, is_wound_up, has_egress;
    sandpool_error *refusal; /* why it did not open */
    const char *ending;      /* why it is over; static text */
    struct lease lease;      /* its sandbox is for whoever has the turn */
    struct turn *turns;      /* in order; the first has the turn */
    struct pump *pump;
    struct processes *processes; /* a task of the pump */
    struct contexts contexts;
    struct watcher *watchers;
    struct keyed_facts keyed; /* with no description unless it is a keyed one */
    int64_t life_end;         /* of a keyed one */
    int64_t runs, spent, last_used, stale_since;

    bool is_durable, is_paused;
    bool is_waking;                       /* it is not open yet, but has its id */
    bool will_be_durable, has_asked_pool; /* for places.c, before it is open */
    bool is_gated;                        /* requests wait, while its files are read or it is being parked */
    size_t chores;                        /* threads that are on their way to checkpoint, park or end it */
    bool is_going;                        /* one of which will not wait for a run */
    bool is_vacated;                      /* it has ended here, and goes on from the store */
    int64_t used_since;                   /* the first use after its last checkpoint, or 0 */
    int64_t retry_at;                     /* after the store has failed it */
    unsigned failures, last_tries;
    int64_t processes_seen; /* by its last survey */
    struct wake_report report;

    pthread_mutex_t claiming; /* guards the next two; taken before the table's lock */
    struct manifest manifest;
    bool has_lost_claim;

    /* For whoever has the turn. */
    bool must_save_again;    /* though nothing shows a change, as when a thread may have made one */
    uint64_t saved_contexts; /* their mark at its last checkpoint */

    atomic_size_t running;              /* processes, which keep it from being idle too */
    uint64_t recent_code[MOST_REPEATS]; /* a ring, for whoever has the turn */
    size_t codes_seen;
};

struct ending_record {
    struct id id;
    struct tenant_name tenant;
    const char *reason;
};

struct sessions {
    pthread_mutex_t lock; /* taken before the pool's and any multiplexer's; nothing blocks under it */
    pthread_cond_t changed, closing;
    struct session *first;
    struct ending_record *endings; /* a ring, made with the first session */
    size_t endings_made;
    pthread_t tender;
    bool has_tender;
    atomic_bool is_leaving; /* durable sessions are being parked for good */
    bool is_closing;
    struct store *store; /* from when the tender starts */
    size_t seekers;      /* of a place, who wait for a session to fall idle */
    size_t vacating;     /* sessions that have left for the store, and have yet to give their sandbox back */
    uint64_t places_freed;
};

struct sessions *sessions_new(void); /* NULL without memory */
void sessions_free(struct sessions *table);

/* Under the lock: waits for a change, or so long. */
void sessions_wait(struct sessions *table, int64_t milliseconds);

/* Held, and not in the list yet. */
int session_new(sandpool_pool *pool, struct tenant_name tenant, const struct session_options *options,
                struct session **session, sandpool_error **error);

/* Before it is open. It takes the lease over, in place of any earlier one. */
void session_take_lease(struct session *session, struct lease *lease);

void session_hold(struct session *session);
/* Both accept NULL. The second is for sandpool's own work, which does not count as use. */
void session_release(struct session *session);
void session_let_go(struct session *session);
DEFINE_RELEASE(struct session, session_release)
DEFINE_RELEASE(struct session, session_let_go)

/* The next four are under the lock. What they find may still be opening or waking. */
struct session *session_with_id(const struct sessions *table, const char *id);
struct session *session_named(const struct sessions *table, const struct tenant *tenant, const char *name,
                              bool is_azure);
void session_enlist(struct session *session);
void session_unlist(struct session *session);

/* Cancels its run, ends its streams and processes, and gives the sandbox back once nobody has the turn. With
 * reason_parked it leaves no record of an end. The caller holds it, and no lock. Gives false if it had ended already.
 */
bool session_end(struct session *session, const char *reason);

/* Under the lock: for the end of a turn. */
void session_return_sandbox_if_done(struct session *session);

int session_fail_ended(const struct session *session, sandpool_error **error);

/* Has the pump keep the session's stream moving, and serve the task unless that is NULL. The second is under the lock.
 */
int session_pump(struct session *session, struct task *task, sandpool_error **error);
int session_pump_locked(struct session *session, struct task *task, sandpool_error **error);

/* For a record of the session's own making. Its tenant lasts as long as the session is held. */
struct caller session_as_caller(const struct session *session);

/* The members of such a record that say where it happened. */
void session_put_origin(const struct session *session, struct json_writer *json);
