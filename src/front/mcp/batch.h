/* JSON-RPC batches. Their requests run one after another, so a batch takes no more of the pool than one request. */
#pragma once

#include "front/mcp/mcp.h"

/* Has `answer` serve each request in turn, of a call for which mcp_is_batch holds. `json` writes to `written`.
 */
void mcp_answer_batch(struct mcp *mcp, const struct mcp_call *batch, mcp_answer_fn *answer, struct json_writer *json,
                      const struct buffer *written);
