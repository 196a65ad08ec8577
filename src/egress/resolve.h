/* Looking a name up without blocking. getaddrinfo cannot be cancelled, so it gets a thread that shares nothing. */
#pragma once

#include "base/address.h"

struct resolution {
    size_t count;
    struct in6_addr addresses[16];
};

/* Gives a descriptor that turns readable when the answer is there, or -1. Closing it abandons the look-up. */
int resolve_begin(const struct endpoint *wanted);

/* A name that was not found has no addresses. */
struct resolution resolve_finish(int fd);
