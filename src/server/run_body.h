/* The body of a run, as a request. */
#pragma once

#include "run/request.h"
#include "server/body.h"

int run_body_read(struct json_body *body, sandpool_request *request, sandpool_error **error);
