/* A folder's changes, as a stream for asynchronous clients and by polling for the others. */
#pragma once

#include "http/call.h"

route_fn e2b_serve_watch, e2b_serve_create_watcher, e2b_serve_poll_watcher, e2b_serve_remove_watcher;
