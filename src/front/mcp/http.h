/* MCP's Streamable HTTP transport, with each answer as plain JSON. Its routes take a struct mcp as the server's
 * `fronts`. */
#pragma once

#include "http/call.h"

extern const struct route mcp_routes[];
