/* How sandboxes are described, one by one and in pages. */
#pragma once

#include "http/call.h"
#include "session/keyed.h"

/* The members that every description has. A session's description is JSON with "templateID" and "metadata". */
void e2b_put_sandbox(const struct keyed_facts *facts, struct json_writer *json);

route_fn e2b_serve_list;
