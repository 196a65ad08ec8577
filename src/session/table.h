/* A pool's sessions: finding, holding and ending them. Only this folder and src/run see inside one. */
#pragma once

#include "base/digest.h"
#include "base/lock.h"
#include "sandbox/pump.h"
#include "session/caller.h"
#include "session/context_state.h"
#include "session/keyed_state.h"

enum { REMEMBERED_ENDINGS = 4096 };

#define SANDBOX_LOST "its sandbox was lost"

/* A place in a session's queue of runs. */
struct turn {
    struct turn *next;
    int run_event; /* an eventfd that cancels the run; -1 unless it is one */
    int cancel_fd;
};

struct session {
    struct sessions *table;
    sandpool_pool *pool;
    struct tenant_name tenant;
    struct arena arena;
    const char *name;   /* NULL for none */
    bool name_is_azure; /* an identifier of that protocol, which no other finds */
    bool stateful;
    struct texts variables, labels; /* each NAME=value */

    /* These do not change once it is open. */
    struct id id;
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
    bool has_tender, is_closing;
};

struct sessions *sessions_new(void); /* NULL without memory */
void sessions_free(struct sessions *table);

/* Under the lock: waits for a change, or so long. */
void sessions_wait(struct sessions *table, int64_t milliseconds);

/* Holds the caller's session. To any other tenant, a session is as if it were not there. */
int session_find(const struct caller *caller, struct session **session, sandpool_error **error);
/* The same, but the owner and an admin find anyone's. */
int session_oversee(const struct caller *caller, struct session **session, sandpool_error **error);
void session_hold(struct session *session);
void session_release(struct session *session); /* accepts NULL */
DEFINE_RELEASE(struct session, session_release)

/* Under the lock. It may still be opening. */
struct session *session_named(const struct sessions *table, const struct tenant *tenant, const char *name,
                              bool is_azure);

/* Under the lock: takes it out of the list, for one that did not open. */
void session_unlist(struct session *session);

/* Cancels its run, ends its streams and processes, and gives the sandbox back once nobody has the turn. The caller
 * holds it, and no lock. Gives false if it had ended already. */
bool session_end(struct session *session, const char *reason);

/* The same for an end that nobody asked for, which this records. */
void session_expire(struct session *session, const char *reason);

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
