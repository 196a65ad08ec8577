/* Holding a block to limits of its own. Its own time is that in which it runs or sleeps, and not that in which it waits
 * for a core, or for the host to take its output. So it ends the same way on a busy machine as on an idle one. */
#pragma once

#include "warden/children.h"
#include "wire/protocol.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Start with the first five members set. A limit of 0 is none. */
struct meter {
    uint64_t most_cpu_ms, most_own_ms, most_output;
    bool counts_all; /* processes; otherwise only those of the block's session, as setsid(2) means it */
    bool owns_cgroup;
    pid_t pid;
    int64_t began, looked_at, cpu_us, asleep_us;
    bool was_asleep; /* at the last look */
    /* With counts_all, what it has used at the least. A child whose parent ignores SIGCHLD is in nobody's rusage. */
    struct usage seen;
    int64_t cgroup_at_start;
    uint64_t output; /* the caller adds to this */
};

void meter_start(struct meter *meter, pid_t pid);

/* When meter_is_past_limit should next be called, or INT64_MAX. */
int64_t meter_next_look(const struct meter *meter);

bool meter_is_past_limit(struct meter *meter, bool waits_for_host, enum ending *ending);
