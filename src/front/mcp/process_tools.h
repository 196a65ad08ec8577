/* The tools for a session's processes. */
#pragma once

#include "front/mcp/use.h"

extern const struct tool process_tools[];
