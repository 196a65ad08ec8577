/* The sandbox's own cgroup, on either version. */
#pragma once

#include "base/buffer.h"

#include <stdint.h>

/* Appends one control file, such as "pids.max". Gives 0 or -errno. */
int cgroup_read(const char *name, struct buffer *value);

/* How many processes the kernel has killed here for memory, or 0 where it does not say. */
uint64_t cgroup_oom_kills(void);

/* The CPU time of all that has run here, or 0 where the kernel does not say. */
int64_t cgroup_cpu_us(void);
