/* What goes with each sandpool_status. */
#pragma once

#include <sandpool/result.h>

/* For a status with an exit code of its own, which is any but SANDPOOL_FAILED. */
int status_exit_code(sandpool_status status);

enum { STATUSES = SANDPOOL_COMPILE_ERROR + 1 };
