/* The Azure protocol's routes that run code. */
#pragma once

#include "http/call.h"

/* The older route, and the newer. */
route_fn azure_serve_code, azure_serve_execution;
