/* An MCP server, and one message to it. */
#pragma once

#include "pool/pool.h"
#include "run/request.h"

/* Start with {pool, .lock = PTHREAD_MUTEX_INITIALIZER}. Threads may share it. */
struct mcp {
    sandpool_pool *pool;
    const char *profile; /* NULL for the caller's default */
    pthread_mutex_t lock;
    struct mcp_call *calls;
};

/* One message or batch. Its transport sets `message`, `request` and `connection`. */
struct mcp_call {
    struct mcp_call *next;
    json_object *message;
    sandpool_request *request;  /* a new one, with the caller's tenant */
    const char *connection;     /* within which ids are unique; "" where there is none, and so no cancelling by id */
    uint64_t cancelled_members; /* a bit for each of a batch; under the lock */
};
