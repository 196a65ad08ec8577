/* Requests to another daemon, in the name of a call's client: that daemon checks the token again, and keeps the
 * records. It listens as this one does, on the same port and with the same certificate. */
#pragma once

#include "base/http.h"
#include "server/call.h"

/* A call goes to its session's holder, and no further. Before that, a daemon that is stopping or full may hand it over.
 */
enum relay_step { RELAY_NONE, RELAY_HANDED_OVER, RELAY_TO_HOLDER };
enum relay_step relay_step_of(const struct call *call);

/* Whether it may go on. None does from a Unix socket, whose caller may have no token. */
bool relay_is_possible(const struct call *call);

/* One short exchange. `target` is a path with its query, and `body` may be NULL. */
int relay_ask(const struct call *call, const struct peer *peer, const char *method, const char *target,
              const struct buffer *body, struct http_reply *reply, sandpool_error **error);

/* Passes the call itself on, and sets its relay. Body and answer go through in pieces. `size` is -1 where unknown. */
int relay_begin(struct call *call, const struct peer *peer, enum relay_step step, int64_t size, sandpool_error **error);

/* For a body above SMALL_BODY: waits until the other daemon asks for it, or has answered without it. */
bool relay_is_welcome(struct relay *relay);

/* Gives false once the other daemon takes no more. */
bool relay_feed(struct relay *relay, const char *bytes, size_t size);

route_fn relay_answer;

/* Hangs up, which cancels a run. Accepts NULL. */
void relay_free(struct relay *relay);
