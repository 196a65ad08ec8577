/* Proof that a network is fenced: a sandbox knocks at a listener of this process, and must not get through, where a
 * control with no fence did. Nothing is sent, and nothing else is tried. */
#pragma once

#include "base/address.h"
#include "base/error.h"

/* The exit code of `sandpool kit` when a knock goes the wrong way. */
enum { KNOCK_WENT_WRONG = 3 };

/* Listens on a free port of `host`, a numeric address. Gives the descriptor, and fills in the endpoint. */
int knock_listen(const char *host, struct endpoint *endpoint, sandpool_error **error);

/* Call before each knock: a full backlog would pass for a fence. */
void knock_clear(int listener);

/* Gives whether the knock went as wished. It tries for some seconds, since a new sandbox's rules may come late. */
int knock(const char *address, bool should_get_through, sandpool_error **error);
