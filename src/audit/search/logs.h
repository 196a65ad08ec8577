/* The logs of a config. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/error.h"
#include "config/config.h"

/* Appends the path of this tenant's log, or with NULL of each log of the config, as const char *. A log that tenants
 * share comes once. Records that go only to stdout have the path "". */
int log_list_logs(const sandpool_config *config, const struct tenant *tenant, struct arena *arena, struct buffer *paths,
                  sandpool_error **error);
