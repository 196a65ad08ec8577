/* The routes for runs, sessions and the daemon itself. docs/openapi.yaml describes them. */
#pragma once

#include "http/call.h"

extern const struct route api_routes[];
