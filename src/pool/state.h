/* What the pool's files share. One lock guards all of it, and nothing that can block is done under that lock. */
#pragma once

#include "base/id.h"
#include "base/lock.h"
#include "pool/pool.h"

enum slot_state {
    SLOT_STARTING, /* belongs to a worker */
    SLOT_IDLE,     /* belongs to whoever holds the lock; its scrub may be under way */
    SLOT_BUSY,     /* belongs to a one-shot lease */
    SLOT_HELD,     /* belongs to a session */
    SLOT_RETIRING, /* belongs to a worker */
};

/* A sandbox's place in the pool. */
struct slot {
    struct slot *next;
    struct group *group;
    enum slot_state state;
    struct sandbox *sandbox;
    const sandpool_config *config; /* held */
    uint64_t generation;
    int64_t sessions;
    int64_t born, idle_since;
    bool claimed; /* it has been handed out, and from then on serves only that tenant */
    struct tenant_name tenant;
};

/* What a scan last said of an image. */
struct verdict {
    pthread_mutex_t lock; /* so that sandboxes which start together share one scan; taken before the pool's */
    struct digest scan;   /* of the image's id and the command */
    int64_t until;
    sandpool_error *refusal; /* NULL if it passed */
};

/* The sandboxes of one profile's name. A group lasts while it has a slot, a waiter or a rotation. */
struct group {
    struct group *next;
    const sandpool_config *config; /* held */
    const struct profile *profile;
    bool removed; /* by a reload */

    /* A rotation starts a new generation, and sandboxes of older ones serve no new session. */
    uint64_t generation;
    int64_t generation_born;
    struct image image; /* with no id until a sandbox has started from it */
    struct verdict verdict;
    bool python_starts;
    const char *fork_fault; /* of its latest sandbox */
    bool rotation_due;
    int64_t rotate_after;

    int64_t last_freed; /* when a session last ended */
    unsigned failures;  /* starts that failed in a row */
    int64_t retry_at;
    sandpool_error *last_failure;
};

/* A caller in the queue. It lives on that caller's stack. */
struct waiter {
    struct waiter *next;
    struct group *group;
    const struct tenant *tenant;
    bool for_session;
    bool at_its_share; /* its tenant may have no more sandboxes for now */
    int64_t since;
    int wake_fd;
    struct slot *granted;
    sandpool_error *refusal;
};

/* Each worker joins the one that ended before it, and closing joins the last. A thread that was still on its way out
 * would race with the TLS library's clean-up at exit. */
struct ended_worker {
    pthread_t thread;
    bool exists;
};

struct sandpool_pool {
    pthread_mutex_t lock;
    pthread_mutex_t connecting;    /* guards `backend` until it is set; taken without the lock */
    pthread_mutex_t rotating;      /* one rotation or reload at a time; taken before the lock */
    pthread_cond_t changed;        /* a worker ended, or the pool is closing */
    const sandpool_config *config; /* held, as is the next; changes only under both `rotating` and the lock */
    const sandpool_config *newest; /* that was offered, whether or not its sandboxes started */
    char instance[64];
    struct backend *backend;

    bool warm, closing, rotation_running;
    struct watch watch; /* cancelled when the pool closes */
    unsigned workers;
    struct ended_worker last_worker;
    long cores;
    struct group *groups;
    struct slot *slots;
    struct waiter *queue;
    struct sessions *sessions;
    struct buffer paces; /* see shares.c */
    struct audit audit;  /* has its own locks, and is written without this one */
};

/* pool.c */
void pool_wait(sandpool_pool *pool, int64_t milliseconds);

/* slots.c */
struct census {
    int64_t starting, idle, busy, held, retiring, current; /* current: of the present generation, and not retiring */
    int64_t fresh;                                         /* of those, the ones that no tenant has had */
};
static inline int64_t census_serving(struct census census)
{
    return census.starting + census.idle + census.busy + census.held;
}

struct census slots_count(const sandpool_pool *pool, const struct group *group); /* NULL for all */
struct census slots_count_of(const sandpool_pool *pool, const struct group *group, const struct tenant *tenant);
struct group *group_named(const sandpool_pool *pool, const char *name);
struct group *group_add(sandpool_pool *pool, const struct profile *profile);
void group_remove(struct group **link);
void group_note_python(struct group *group, const struct sandbox *sandbox);
bool slot_is_stale(const struct slot *slot);
bool worker_start(sandpool_pool *pool, void (*work)(sandpool_pool *pool, void *argument), void *argument);
void worker_join(struct ended_worker worker);
void slot_start(sandpool_pool *pool, struct group *group);
void slot_retire(sandpool_pool *pool, struct slot *slot);
void slot_return(sandpool_pool *pool, struct slot *slot); /* at the end of a session: scrubs or retires it */

/* Without the lock. */
int warm_sandbox_start(sandpool_pool *pool, const sandpool_config *config, const struct profile *profile,
                       const struct image *image, struct sandbox **sandbox, sandpool_error **error);

/* queue.c */
void queue_balance(sandpool_pool *pool); /* after any change: serves waiters, and starts what is missing */
void queue_refuse(sandpool_pool *pool, const struct group *group, const sandpool_error *cause);
int64_t queue_length(const sandpool_pool *pool, const struct group *group); /* NULL for all */
int queue_take(sandpool_pool *pool, const struct tenant *tenant, const char *profile, bool for_session, int cancel_fd,
               struct slot **slot, sandpool_error **error); /* without the lock */

/* shares.c */

bool slot_may_serve(const struct slot *slot, const struct waiter *waiter);
bool share_is_used_up(const sandpool_pool *pool, const struct waiter *waiter);
int share_admit(const sandpool_pool *pool, const struct waiter *waiter, sandpool_error **error);

/* rotation.c */
void rotation_tend(sandpool_pool *pool, time_t from, time_t to); /* starts those that fell due between the two times */

/* vetting.c, all without the lock. */
int vetting_scan(sandpool_pool *pool, const struct profile *profile, const struct image *image, sandpool_error **error);

/* For a profile with no image in use: the one that has its name if that passes the scan, or else the last that did. */
int vetting_find_image(sandpool_pool *pool, const struct profile *profile, enum pull_rule rule, struct verdict *last,
                       struct image *image, sandpool_error **error);
