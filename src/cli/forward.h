/* sandpool session forward */
#pragma once

#include "client/client.h"

/* Listens on this host's loopback, prints the address, and carries each connection to the port in the session. With a
 * `local_port` of 0 it takes a free one. It returns only if it cannot begin, and exits once the session has ended. */
int forward_port(const struct daemon *daemon, const char *session, unsigned port, unsigned local_port,
                 sandpool_error **error);
