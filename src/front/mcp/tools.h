/* The tools, and how they are described to a model. The first two write the members of a result. */
#pragma once

#include "front/mcp/call.h"

void mcp_put_tools(struct mcp *mcp, const struct mcp_call *call, struct json_writer *json);
void mcp_call_tool(struct mcp *mcp, const struct mcp_call *call, const char *name, json_object *arguments,
                   struct json_writer *json);
bool mcp_has_tool(const char *name);
