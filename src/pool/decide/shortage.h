/* Why a caller has no sandbox, as far as parking a durable session could help. */
#pragma once

#include "config/config.h"

struct shortage {
    bool exists;
    struct tenant_name tenant;
    char profile[MAX_NAME_LENGTH + 1]; /* whose pool is full; empty where it is the host, or the tenant's own limit */
    int64_t own;                       /* the tenant's sessions there */
    bool is_own_limit;
    bool is_within_share; /* so it may take back what others have borrowed */
    bool wants_only_borrowed;
};

/* Whether a durable session gives its place up for that. */
enum yielding { YIELDS_NEVER, YIELDS_IF_IDLE, YIELDS_ANYWAY };

struct tenant_count {
    struct tenant_name tenant;
    int64_t count;
};
