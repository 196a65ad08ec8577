/* The pool itself. One lock guards all of it, and nothing that can block is done under that lock. */
#pragma once

#include "audit/audit.h"
#include "base/lock.h"
#include "base/thread.h"
#include "offload/passes.h"
#include "pool/builds.h"
#include "pool/decide/roster.h"

#include <sandpool/pool.h>

/* The use of a provider by one run or session. It takes none of this host's places. */
struct trip {
    struct trip *next;
    const sandpool_config *config; /* held */
    const struct profile *profile;
    struct tenant_name tenant;
    bool is_session, is_waiting, is_ending;
    int64_t since;
    const struct tenant *rights; /* its caller's, and valid only while it waits */
    int wake_fd;                 /* the same */
    struct sandbox *sandbox;     /* NULL until it has begun */
};

struct sandpool_pool {
    pthread_mutex_t lock;
    pthread_mutex_t connecting;    /* guards `backend` until it is set; taken without the lock */
    pthread_mutex_t rotating;      /* one rotation or reload at a time; taken before the lock */
    pthread_cond_t changed;        /* a worker ended, or the pool is closing */
    struct roster roster;          /* its config changes only under both `rotating` and the lock */
    const sandpool_config *newest; /* held; the last that was offered, whether or not its sandboxes started */
    char instance[64];
    struct backend *backend;

    bool warm;
    struct watch watch; /* cancelled when the pool closes */
    unsigned workers;
    struct ended_thread last_worker;
    struct sessions *sessions;
    struct trip *trips;   /* oldest first */
    struct passes passes; /* has its own lock, and is used without this one */
    struct builds builds; /* has its own lock, which is taken last */
    struct audit audit;   /* has its own locks, and is written without this one */
};
