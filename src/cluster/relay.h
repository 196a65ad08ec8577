/* Requests to another daemon, in the name of a call's client: that daemon checks the token again, and keeps the
 * records. It listens as this one does, on the same port and with the same certificate. */
#pragma once

#include "base/http.h"
#include "http/call.h"

/* A call goes to the daemon that has its session, its home, and no further. Before that, a daemon that is stopping or
 * full may hand it over. Only a durable session may have moved on meanwhile, and is followed for two more steps.
 */
enum relay_step { RELAY_NONE, RELAY_HANDED_OVER, RELAY_TO_HOME, RELAY_TO_NEW_HOME, RELAY_LAST };
enum relay_step relay_step_of(const struct call *call);

/* Whether it may go on. None does from a Unix socket, whose caller may have no token. */
bool relay_is_possible(const struct call *call);
bool relay_may_follow(const struct call *call); /* the same for those further steps */

/* One short exchange. `target` is a path with its query, and `body` may be NULL. */
int relay_ask(const struct call *call, const struct peer *peer, const char *method, const char *target,
              const struct buffer *body, struct http_reply *reply, sandpool_error **error);

/* Passes the call itself on, and answers it. Body and answer go through in pieces. `body` is what has been read of it
 * already, which must be all, or else NULL. */
int relay_call(struct call *call, const struct peer *peer, enum relay_step step, const struct buffer *body,
               sandpool_error **error);
