/* The routes for durable sessions, snapshots and the store. */
#pragma once

#include "http/call.h"

extern const struct route durable_routes[];
