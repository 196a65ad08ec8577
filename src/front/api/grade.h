/* POST /v1/grade */
#pragma once

#include "grade/tests.h"
#include "http/call.h"
#include "run/request.h"

extern const struct route grade_routes[];

/* A job, as that route and `sandpool grade` take it. */
int job_read(json_object *object, sandpool_request *request, sandpool_tests *tests, sandpool_error **error);
