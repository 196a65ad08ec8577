/* Requests to another daemon, in the name of a call's client: that daemon checks the token again, and keeps the
 * records. It listens as this one does, on the same port and with the same certificate. */
#pragma once

#include "base/http.h"
#include "server/call.h"

#define RELAYED_HEADER "Sandpool-Relayed"

/* Whether the call may go on to another daemon. It takes one step at most, and none from a Unix socket. */
bool relay_is_possible(const struct call *call);

/* One short exchange. `target` is a path with its query, and `body` may be NULL. */
int relay_ask(const struct call *call, const struct peer *peer, const char *method, const char *target,
              const struct buffer *body, struct http_reply *reply, sandpool_error **error);

/* Passes the call itself on, and sets its relay. Body and answer go through in pieces. `size` is -1 where unknown. */
int relay_begin(struct call *call, const struct peer *peer, int64_t size, sandpool_error **error);

/* For a body above SMALL_BODY: waits until the other daemon asks for it, or has answered without it. */
bool relay_is_welcome(struct relay *relay);

/* Gives false once the other daemon takes no more. */
bool relay_feed(struct relay *relay, const char *bytes, size_t size);

route_fn relay_answer;

/* Hangs up, which cancels a run. Accepts NULL. */
void relay_free(struct relay *relay);
