/* Giving a parked session a sandbox again. */
#pragma once

#include "session/table.h"

/* Turns a shell into a live session, and records the outcome. Gives 1, or 0 if the shell is out of date. After a
 * failure the session is parked as before. */
int session_wake(const struct caller *caller, struct session *shell, sandpool_error **error);
