/* Opening a session as a request describes it. The public headers have the functions that set a request's surroundings.
 */
#pragma once

#include "run/request.h"
#include "session/caller.h"
#include "session/options.h"

/* As session_open. */
struct session_options request_session_options(const sandpool_request *request);
int request_open_session(const struct caller *caller, const sandpool_request *request, struct id *id,
                         sandpool_error **error);
