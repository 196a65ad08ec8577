/* The Model Context Protocol, in its 2026-07-28 revision and those with `initialize`, apart from any transport. */
#pragma once

#include "pool/pool.h"
#include "run/request.h"

#define MCP_META "io.modelcontextprotocol/"
#define MCP_CANCELLED "notifications/cancelled"

enum mcp_code {
    MCP_PARSE_ERROR = -32700,
    MCP_INVALID_REQUEST = -32600,
    MCP_NO_SUCH_METHOD = -32601,
    MCP_INVALID_PARAMS = -32602,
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

/* One message. Its transport sets all but `next`. */
struct mcp_call {
    struct mcp_call *next;
    json_object *message;
    sandpool_request *request; /* a new one, with the caller's tenant */
    const char *connection;    /* within which ids are unique; "" where there is none, and so no cancelling by id */
};

/* The revision that a message of the 2026 kind names, or "". */
const char *mcp_version_of(json_object *message);

/* The session that a call of a tool names, or "". */
const char *mcp_session_of(json_object *message);

/* Between these two, a notification can cancel the call. */
void mcp_enter(struct mcp *mcp, struct mcp_call *call);
void mcp_leave(struct mcp *mcp, struct mcp_call *call);

/* Deals with a message that gets no answer. Gives false for one that needs mcp_answer. */
bool mcp_notice(struct mcp *mcp, const struct mcp_call *call);

/* Writes the answer, and gives 0 or the mcp_code in it. */
int mcp_answer(struct mcp *mcp, const struct mcp_call *call, struct json_writer *json);
int mcp_refuse(json_object *message, int code, const char *text, struct json_writer *json);

/* tools.c: these write the members of a result. */
void mcp_put_tools(struct mcp *mcp, const struct mcp_call *call, struct json_writer *json);
void mcp_call_tool(struct mcp *mcp, const struct mcp_call *call, const char *name, json_object *arguments,
                   struct json_writer *json);
bool mcp_has_tool(const char *name);
