/* The routes of a session's contexts. */
#pragma once

#include "http/call.h"

extern const struct route context_routes[];

/* These take the context's id from the call's name. */
route_fn contexts_serve_restart, contexts_serve_remove;
