/* Opening a TCP connection without blocking. */
#pragma once

#include "base/address.h"

enum { DIAL_MS = 10000 };

/* Gives a socket that turns writable when the attempt has ended, or -1. */
int dial_begin(const struct in6_addr *address, uint16_t port);

/* For a socket that has turned writable. */
bool dial_succeeded(int fd);
