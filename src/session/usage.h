/* What a session's sandbox uses. */
#pragma once

#include "session/caller.h"

struct session_usage {
    uint64_t cpu_us;                   /* since the sandbox started, so only a difference means something */
    uint64_t memory, cache, workspace; /* in bytes; the first includes the other two */
};

/* Gives 1, or 0 where the sandbox cannot see its cgroup. */
int session_measure(const struct caller *caller, struct session_usage *usage, sandpool_error **error);
