/* A bash that is started before a session's next bash block, since starting is most of what a short one costs.
 * The session's code can reach it, so unlike a fork server it is ended with the session's own processes. */
#pragma once

#include "warden/settings.h"

#include <stdbool.h>
#include <sys/types.h>

/* Unless one waits already, or this image's bash cannot wait. The block's file may exist only if spare_bash_is_ready
 * has been true before: a program that only calls itself bash would run it at once. */
void spare_bash_order(const struct settings *settings, char **command);

/* Waits until it has started. Call this before saving the block's file. */
bool spare_bash_is_ready(void);

/* Lets it run, and hands over its stdout and stderr. Gives 0 if it has gone. */
pid_t spare_bash_release(int outputs[2]);

pid_t spare_bash_pid(void);

/* Makes it exit. */
void spare_bash_drop(void);
