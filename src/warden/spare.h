/* A bash or a Node that is started before a session's next block, since starting is most of what a short one costs.
 * The session's code can reach it, so unlike a fork server it is ended with the session's own processes. */
#pragma once

#include "warden/settings.h"

#include <stdbool.h>
#include <sys/types.h>

/* `command` is "bash" or "node", and then a file. It takes the place of one that waits with another file, and does
 * nothing if this image's program cannot wait. The file may exist only if spare_is_ready has been true before: a
 * program that only has that name would run it at once. */
void spare_order(const struct settings *settings, char **command);

/* Whether one waits for this file. It waits until that one has started, so call this before saving the file.
 * With the `command` of a block that is to take it, the one after it may be started meanwhile; then release or drop. */
bool spare_is_ready(const struct settings *settings, const char *file, char **command);

/* Lets it run, and hands over its stdout and stderr. Gives 0 if it has gone. */
pid_t spare_release(int outputs[2]);

pid_t spare_pid(void);

/* Makes it exit. */
void spare_drop(void);
