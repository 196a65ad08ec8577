/* The Model Context Protocol, in its 2026-07-28 revision and those with `initialize`, apart from any transport. */
#pragma once

#include "pool/pool.h"
#include "run/request.h"

#define MCP_META "io.modelcontextprotocol/"
#define MCP_LAST_WITH_BATCHES "2025-03-26"

enum { MCP_LARGEST_BATCH = 64 };

enum mcp_code {
    MCP_PARSE_ERROR = -32700,
    MCP_INVALID_REQUEST = -32600,
    MCP_NO_SUCH_METHOD = -32601,
    MCP_INVALID_PARAMS = -32602,
    MCP_INTERNAL_ERROR = -32603,
    MCP_HEADER_MISMATCH = -32020,
    MCP_UNSUPPORTED_VERSION = -32022,
};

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

/* The revision that a message of the 2026 kind names, or "". */
const char *mcp_version_of(json_object *message);

/* Whether it is an array of a length that is served. */
bool mcp_is_batch(json_object *message);

/* False for a notification or a reply. */
bool mcp_needs_answer(json_object *message);

/* Whether it is a notification that cancels a request, or a batch with one. */
bool mcp_cancels(json_object *message);

/* The open session that a call of a tool names, or the first in a batch; or "". */
const char *mcp_session_of(json_object *message);

/* Between these two, a notification can cancel the call. */
void mcp_enter(struct mcp *mcp, struct mcp_call *call);
void mcp_leave(struct mcp *mcp, struct mcp_call *call);

/* Deals with all in a call that gets no answer. Gives false if something in it needs one. */
bool mcp_notice(struct mcp *mcp, const struct mcp_call *call);

/* Writes the answer to one message, and gives 0 or the mcp_code in it. */
typedef int mcp_answer_fn(struct mcp *mcp, const struct mcp_call *call, struct json_writer *json);
mcp_answer_fn mcp_answer;
int mcp_refuse(json_object *message, int code, const char *text, struct json_writer *json);

/* batch.c: has `answer` serve each request in turn, of a call for which mcp_is_batch holds. `json` writes to `written`.
 */
void mcp_answer_batch(struct mcp *mcp, const struct mcp_call *batch, mcp_answer_fn *answer, struct json_writer *json,
                      const struct buffer *written);

/* tools.c: these write the members of a result. */
void mcp_put_tools(struct mcp *mcp, const struct mcp_call *call, struct json_writer *json);
void mcp_call_tool(struct mcp *mcp, const struct mcp_call *call, const char *name, json_object *arguments,
                   struct json_writer *json);
bool mcp_has_tool(const char *name);
