/* Sandboxes, and running a request in one. */
#ifndef SANDPOOL_POOL_H
#define SANDPOOL_POOL_H

#include <sandpool/config.h>
#include <sandpool/request.h>
#include <sandpool/result.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sandpool_pool sandpool_pool;

/* The config must stay unchanged and outlive the pool. The engine is first contacted when a run needs it. */
int sandpool_pool_open(const sandpool_config *config, sandpool_pool **pool, sandpool_error **error);

/* Removes the pool's containers. No run may be in progress. */
void sandpool_pool_close(sandpool_pool *pool);

/* Runs a request in a clean workspace. An error means that no code ran. Once code may have run there is always
 * a result, with SANDPOOL_ERROR as its status if the sandbox was lost. */
int sandpool_run(sandpool_pool *pool, const sandpool_request *request, sandpool_result **result,
                 sandpool_error **error);

#ifdef __cplusplus
}
#endif

#endif
