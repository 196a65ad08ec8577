/* The Model Context Protocol, in its 2026-07-28 revision and those with `initialize`, apart from any transport. */
#pragma once

#include "front/mcp/call.h"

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
