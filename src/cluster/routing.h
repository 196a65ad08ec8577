/* Which of several daemons serves a call. Where this one stands alone, none of these does anything. */
#pragma once

#include "cluster/relay.h"

/* Before the body: has another daemon answer the call if that has the session that its URL names, or if this one
 * is draining and the call is new work. */
route_fn routing_pass_on;

/* The same once a JSON body has been read. */
int routing_pass_on_body(struct call *call, const char *session, sandpool_error **error);

/* For a call that finds no room here for its new session, whose name may be NULL: tells whether another daemon has
 * answered it. Its body must be JSON or unread. A client that keeps its connection would otherwise never reach the
 * other daemons' room. */
bool routing_hand_over_opening(struct call *call, const char *name);

enum audience { READY_DAEMONS, RUNNING_DAEMONS };

/* Sends the JSON body to each other daemon of the audience, and waits for them all. Gives the first failure. */
int routing_tell_all(const struct call *call, enum audience audience, sandpool_error **error);
