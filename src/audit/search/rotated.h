/* The files that a log has become through rotation. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

#include <stdbool.h>
#include <sys/types.h>

struct log_files {
    const char *path;         /* the log's own; borrowed */
    const char *const *paths; /* in the arena */
    size_t count;
    ino_t newest; /* of the file at `path`, or 0 */
};

/* Oldest first: NAME-DATE and NAME.NUMBER as logrotate makes them, then NAME. A file that is being compressed comes
 * once. With none at all it gives NAME, so that reading it names what is missing. */
int log_files_list(const char *path, struct arena *arena, struct log_files *files, sandpool_error **error);

/* The files are opened by name, so what was read of them counts only if this passes afterwards. It fails with
 * SANDPOOL_E_BUSY if the log has been rotated since they were listed. */
int log_files_confirm(const struct log_files *files, sandpool_error **error);
