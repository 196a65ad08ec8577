/* What a restricted profile allows beside code: variables, processes and imported sessions, any of which could get
 * round its lists. */
#pragma once

#include "base/error.h"
#include "config/config.h"

/* Whether it limits languages, imports, calls or commands. */
bool policy_is_restricted(const struct profile *profile);

/* Each is NAME=value. These fail with SANDPOOL_E_DENIED. */
int policy_check_variables(const struct profile *profile, const struct texts *variables, sandpool_error **error);
int policy_check_import(const struct profile *profile, sandpool_error **error);
int policy_check_processes(const struct profile *profile, sandpool_error **error);
