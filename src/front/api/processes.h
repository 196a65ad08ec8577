/* The routes for a session's processes and ports. */
#pragma once

#include "http/call.h"

extern const struct route process_routes[];
