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

/* From now on keeps sandboxes ready, reuses them and rotates them as the config says, on threads of its own.
 * Without this, each run starts a container. Call it before other threads use the pool. */
int sandpool_pool_warm(sandpool_pool *pool, sandpool_error **error);

#define SANDPOOL_SESSION_ID_SIZE 33

/* A workspace that lasts across runs; see sandpool_request_set_session. It needs a warm pool.
 * A NULL profile is "default". Closing cancels its run, if there is one. */
int sandpool_session_open(sandpool_pool *pool, const char *profile, char id[SANDPOOL_SESSION_ID_SIZE],
                          sandpool_error **error);
int sandpool_session_close(sandpool_pool *pool, const char *id, sandpool_error **error);

/* Removes the pool's containers. No call may be in progress, and no channel open. */
void sandpool_pool_close(sandpool_pool *pool);

/* Checks a request, runs it in its session or else in a clean workspace, and records it in the audit log. An error
 * means that no code ran. Once code may have run there is always a result, with SANDPOOL_ERROR as its status if the
 * sandbox was lost. */
int sandpool_run(sandpool_pool *pool, const sandpool_request *request, sandpool_result **result,
                 sandpool_error **error);

#ifdef __cplusplus
}
#endif

#endif
