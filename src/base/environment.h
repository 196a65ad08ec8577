/* The process's environment, which under cron holds next to nothing. */
#pragma once

#include "base/buffer.h"

/* NULL when unset or empty. */
const char *environment_value(const char *name);

/* Appends the folder that `variable` names, else `under_home` in the user's home. False if the user has none. */
bool user_folder(const char *variable, const char *under_home, struct buffer *path);
