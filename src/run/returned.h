/* Takes the files that come back from a sandbox: lists and hashes them, and saves or keeps them as asked. */
#pragma once

#include "pool/sandbox.h"
#include "run/request.h"
#include "run/result.h"

/* Makes and opens the request's output folder, so that a bad one is refused before any code runs.
 * Leaves `folder` alone if there is none. */
int returned_open_folder(const sandpool_request *request, int *folder, sandpool_error **error);

/* Nothing is written outside `folder`, which may be -1. A file that cannot be saved costs none of the others. */
int returned_collect(struct sandbox *sandbox, const sandpool_request *request, int folder, sandpool_result *result,
                     sandpool_error **error);
