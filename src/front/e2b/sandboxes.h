/* What the routes of E2B's control plane share. */
#pragma once

#include "http/call.h"

#define SANDBOX "/sandboxes/{id}"

extern const struct dialect e2b_control;

/* The body's "timeout". */
int e2b_read_life(struct call *call, int64_t *life_ms, sandpool_error **error);

/* The whole description of a sandbox, with its tokens. */
int e2b_put_detail(const struct call *call, const char *id, const char *key, struct json_writer *json,
                   sandpool_error **error);

/* Fails unless the call's session is one of these sandboxes. */
route_fn e2b_check_sandbox;
