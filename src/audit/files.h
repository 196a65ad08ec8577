/* The files that a log has become through rotation. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/error.h"

/* Appends their paths, as const char *, oldest first: NAME-DATE and NAME.NUMBER as logrotate makes them, then NAME.
 * With none at all it appends NAME, so that reading it names what is missing. */
int log_list_files(const char *path, struct arena *arena, struct buffer *paths, sandpool_error **error);
