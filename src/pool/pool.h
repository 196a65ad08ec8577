/* Hands out clean sandboxes. Each serves one run and is then destroyed. */
#pragma once

#include "pool/sandbox.h"

#include <sandpool/pool.h>

const sandpool_config *pool_config(const sandpool_pool *pool);

/* The caller destroys the sandbox. */
int pool_acquire(sandpool_pool *pool, const struct profile *profile, const struct watch *watch,
                 struct sandbox **sandbox, sandpool_error **error);
