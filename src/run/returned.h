/* Takes the files that come back from a sandbox: lists and hashes them, and saves or keeps them as asked. */
#pragma once

#include "run/request.h"
#include "run/result.h"
#include "run/saver.h"
#include "sandbox/sandbox.h"

/* Files past the limits are a failure, unless a session keeps them and nobody asked to save them. */
int returned_collect(struct sandbox *sandbox, const sandpool_request *request, struct saver *saver,
                     sandpool_result *result, sandpool_error **error);
