/* What a profile's Python has installed, for a model to be told. */
#pragma once

#include "run/request.h"

#include <sandpool/pool.h>

/* Asks a sandbox, in the name of the request's tenant, and appends its answer. Gives false if there is none. */
bool run_list_packages(sandpool_pool *pool, const sandpool_request *request, const struct profile *profile,
                       struct buffer *names);
