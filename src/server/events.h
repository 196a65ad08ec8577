/* A run whose output goes to the client as server-sent events. */
#pragma once

#include "server/call.h"

/* Takes the request over. A failure before any code runs is an ordinary error, with its status. */
int events_run(struct call *call, sandpool_request *request, sandpool_error **error);
