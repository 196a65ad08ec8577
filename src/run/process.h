/* A process's way to its start: plan, check, record, start. */
#pragma once

#include "run/request.h"

#include <sandpool/session.h>

/* As sandpool_process_start, and tells `started` about the process. */
int run_start_process(sandpool_pool *pool, const sandpool_request *request, sandpool_process_fn *started, void *context,
                      sandpool_channel **stream, sandpool_error **error);
