/* Opening a session as a request describes it. The public headers have the functions that set a request's surroundings.
 */
#pragma once

#include "run/request.h"
#include "session/caller.h"

/* As session_open. */
int request_open_session(const struct caller *caller, const sandpool_request *request, struct id *id,
                         sandpool_error **error);
