/* A supervisor is a fork of the warden that starts one process of the session, and adopts that process's orphans. So
 * all that descends from the process can be told from the rest, even after setsid. It ends when the last has gone. */
#pragma once

#include "warden/launch.h"

/* What it writes to its pipe: one report once the program has started or failed to, and one when that has exited. */
struct supervisor_report {
    pid_t pid;
    int value; /* first 0 or the -errno of the start, then the wait status */
};

/* Gives its pid or -errno, and the pipe, which closes as it ends. */
pid_t supervisor_start(const struct settings *settings, const struct launch *launch, int *reports);
