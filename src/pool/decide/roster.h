/* All that the pool's decisions depend on: its sandboxes, its profiles and its queue.
 *
 * The functions in this folder take no lock, read no clock and do no I/O. They are given the time, in microseconds,
 * and change only the roster. What must then be done outside is left in it for the caller, as slots that have
 * `needs_worker` set and as waiters in `answered`. */
#pragma once

#include "base/digest.h"
#include "pool/decide/shortage.h"
#include "sandbox/sandbox.h"

#include <pthread.h>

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
    enum sandbox_condition condition; /* of an idle one, as last seen */
    struct sandbox *sandbox;
    const sandpool_config *config; /* held */
    uint64_t generation;
    int64_t sessions;
    int64_t born, idle_since;
    bool needs_worker; /* it is starting or retiring, and nobody has begun that work yet */
    bool claimed;      /* it has been handed out, and from then on serves only that tenant */
    bool is_durable;   /* of a held one: its session can be parked */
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
    bool for_session, is_durable;
    bool may_borrow;      /* beyond its tenant's share */
    bool may_use_reserve; /* as its tenant's first session, though a durable one could make room */
    bool at_its_share;    /* its tenant may have no more sandboxes for now */
    int64_t avoids;       /* when the sandbox was born that it must not get; 0 for none */
    int64_t since;
    int wake_fd;
    struct slot *granted;
    sandpool_error *refusal;
};

struct roster {
    const sandpool_config *config; /* held */
    long cores;
    bool closing, rotation_running;
    struct group *groups;
    struct slot *slots;
    struct waiter *queue;    /* the oldest first */
    struct waiter *answered; /* those that have been granted a slot or refused, and not yet woken */
    struct buffer paces;     /* see shares.c */

    /* Where limits hold for several daemons together. */
    int64_t other_daemons;
    struct buffer elsewhere; /* of struct tenant_count: the sessions on those */
};

struct census {
    int64_t starting, idle, busy, held, retiring, current; /* current: of the present generation, and not retiring */
    int64_t fresh;                                         /* of those, the ones that no tenant has had */
    int64_t durable;                                       /* of those held */
};
static inline int64_t census_serving(struct census census)
{
    return census.starting + census.idle + census.busy + census.held;
}

/* A NULL group stands for all. */
struct census slots_count(const struct roster *roster, const struct group *group);
struct census slots_count_of(const struct roster *roster, const struct group *group, const struct tenant *tenant);
int64_t queue_length(const struct roster *roster, const struct group *group);

/* These give NULL if there is none, or no memory. */
struct group *group_named(const struct roster *roster, const char *name);
struct group *group_add(struct roster *roster, const struct profile *profile, int64_t now);
void group_remove(struct group **link);
void group_forget_failures(struct group *group);

/* Orders a start. Without memory it does nothing, and the next balance tries again. */
void slot_add(struct roster *roster, struct group *group, int64_t now);
/* Orders its sandbox's destruction. */
void slot_retire(struct slot *slot);
/* Frees a slot that has no sandbox. */
void slot_remove(struct roster *roster, struct slot *slot);
void slot_make_idle(struct slot *slot, enum sandbox_condition condition, int64_t now);

bool slot_is_stale(const struct slot *slot);
bool slot_may_serve(const struct slot *slot, const struct waiter *waiter);
/* Whether it may serve anyone in the queue. */
bool slot_is_awaited(const struct roster *roster, const struct slot *slot);
