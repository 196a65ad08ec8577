/* A stateful session's figures come as part of the result, and a terminal cannot show them. */
#pragma once

#include "run/result.h"

/* Saves them in `folder` as figure-RUN-N.png, and says so. With no folder it says that they were not saved. */
int figures_save(const sandpool_result *result, const char *folder, sandpool_error **error);
