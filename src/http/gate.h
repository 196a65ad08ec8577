/* Who is calling, and whether they may. */
#pragma once

#include "http/call.h"

#include <pthread.h>

struct gate {
    bool has_owner_token;
    struct token_hash owner_token;

    /* Failed log-ins cost the caller nothing, so only so many are recorded. */
    pthread_mutex_t lock;
    int64_t minute_began;
    int64_t recorded, unrecorded;
};

/* `owner_token` may be empty. */
void gate_init(struct gate *gate, const char *owner_token);

/* Sets the call's tenant, or refuses, or gives 1 as a dialect's `admit` does. The call's route may be NULL. */
int gate_admit(struct gate *gate, struct call *call, sandpool_error **error);
