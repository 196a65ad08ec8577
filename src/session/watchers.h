/* Watches that a client polls. The session keeps each until it is removed, and changes wait in the sandbox meanwhile.
 */
#pragma once

#include "base/id.h"
#include "session/caller.h"

#include <sandpool/session.h>

/* `note` is the caller's own, and comes back with each change. */
int watcher_create(const struct caller *caller, const char *path, bool recursive, const char *note, struct id *id,
                   sandpool_error **error);

typedef int watcher_fn(void *context, const char *note, const sandpool_event *change, sandpool_error **error);

/* Tells of the changes since the last call, or of the first thousands of them. */
int watcher_poll(const struct caller *caller, const char *id, watcher_fn *tell, void *context, sandpool_error **error);

int watcher_remove(const struct caller *caller, const char *id, sandpool_error **error);
