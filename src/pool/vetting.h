/* Keeping images that fail a profile's scan out of the pool. The state folder notes the last one that passed, so that
 * a restart neither waits for its scan again nor takes a refused image that has since got its name. */
#pragma once

#include "pool/state.h"

/* Both are called without the lock. */
int vetting_scan(sandpool_pool *pool, const struct profile *profile, const struct image *image, sandpool_error **error);

/* For a profile with no image in use: the one that has its name if that passes the scan, or else the last that did. */
int vetting_find_image(sandpool_pool *pool, const struct profile *profile, enum pull_rule rule, struct verdict *last,
                       struct image *image, sandpool_error **error);
