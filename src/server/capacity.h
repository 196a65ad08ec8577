/* How much a daemon can take on, given the descriptors, threads and memory that its process may have. */
#pragma once

#include "base/error.h"

#include <stdint.h>

struct capacity {
    int64_t working;     /* requests that start work */
    int64_t connections; /* those, and some more on which to refuse, cancel and report */
    int64_t sandboxes;
    int64_t body_bytes; /* of the JSON bodies that are held at once */
    /* For messages: the limit that gives the first two, or NULL if they are as high as they go; that of the third. */
    const char *connections_bound, *sandboxes_bound;
};

/* Fails if there is too little to serve with. */
int capacity_measure(struct capacity *capacity, sandpool_error **error);
