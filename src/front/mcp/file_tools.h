/* The tools for a session's files. */
#pragma once

#include "front/mcp/use.h"

extern const struct tool file_tools[];
