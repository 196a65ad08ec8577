/* Calls of the Connect protocol, with JSON. A route that reads its own body is a streaming one. */
#pragma once

#include "front/e2b/access.h"
#include "front/e2b/envelope.h"

extern const struct dialect e2b_rpc;

/* As visit_begin, and checks a unary call's message, which is the call's body. */
int rpc_begin(struct call *call, struct visit *visit, sandpool_error **error);

/* The messages of a streaming call. Start with {call}. */
struct rpc_reader {
    struct call *call;
    struct envelope_reader envelopes;
    const char *bytes;
    size_t size;
    size_t claimed; /* of the daemon's memory for bodies */
};

/* Gives NULL after the last. A message lasts until the next call. */
int rpc_read(struct rpc_reader *reader, json_object **message, sandpool_error **error);

/* For a call that has just one, which then is the call's body. */
int rpc_read_only_message(struct call *call, sandpool_error **error);
void rpc_reader_free(struct rpc_reader *reader);

/* From the header Connect-Timeout-Ms, or 0. */
int64_t rpc_timeout_ms(const struct call *call);
int64_t rpc_deadline(const struct call *call);

int rpc_answer_nothing(struct call *call, sandpool_error **error);
