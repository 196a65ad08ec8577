/* What fronts need of the trail that runs leave. */
#pragma once

#include "pool/pool.h"

/* All that /metrics shows. */
void trail_write_metrics(sandpool_pool *pool, struct buffer *text);
