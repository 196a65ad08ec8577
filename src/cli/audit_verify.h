/* sandpool audit verify */
#pragma once

#include "base/error.h"

/* Takes its own name as argv[0]. Clears `intact` if a log is not. */
int audit_verify(int argc, char **argv, bool *intact, sandpool_error **error);
