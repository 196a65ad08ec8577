/* The routes for runs, sessions and the daemon itself. docs/openapi.yaml describes them. */
#pragma once

#include "http/call.h"

extern const struct route api_routes[];

/* Answers with the description of the call's session. */
route_fn api_serve_description;
