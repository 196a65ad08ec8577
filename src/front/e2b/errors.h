/* Errors in the forms that E2B's clients read. The first three are a dialect's `answer_error`. */
#pragma once

#include "http/call.h"

void e2b_answer_control_error(struct call *call, const sandpool_error *cause);
void e2b_answer_sandbox_error(struct call *call, const sandpool_error *cause); /* for a sandbox's plain HTTP */
void e2b_answer_rpc_error(struct call *call, const sandpool_error *cause);

/* The members of the last message of a Connect stream. `cause` is NULL for a good end. */
void e2b_put_stream_end(struct json_writer *json, const void *cause);
