/* How much a daemon can take on, given the descriptors, threads and memory that its process may have. */
#pragma once

#include "base/error.h"

#include <stdint.h>

struct capacity {
    int64_t working;  /* requests that may keep a thread for long */
    int64_t requests; /* connections but for streams: those, and spare ones to refuse, cancel and report on */
    int64_t streams;
    int64_t sandboxes;
    int64_t body_bytes;
    const char *working_bound, *streams_bound, *sandboxes_bound; /* the limit that lowered each, or NULL */
};

int capacity_measure(struct capacity *capacity, sandpool_error **error);
