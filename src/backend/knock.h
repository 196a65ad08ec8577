/* Proof that a network is fenced: a sandbox knocks at a listener of this process, and must not get through, where a
 * control with no fence did. Nothing is sent, and nothing else is tried. */
#pragma once

#include "base/error.h"

#include <pthread.h>
#include <stdbool.h>

/* The exit code of `sandpool kit` when a knock goes the wrong way. */
enum { KNOCK_WENT_WRONG = 3 };

/* What is knocked at. A thread takes each connection at once, since a full backlog would pass for a fence.
 * Start with a zeroed one. */
struct door {
    char address[80]; /* empty until it is open */
    int listener;
    pthread_t thread;
};

/* On a free port of `host`, a numeric address. */
int door_open(struct door *door, const char *host, sandpool_error **error);
void door_close(struct door *door);

/* Gives whether the knock went as wished: a fence must stop several in a row. It goes on for some seconds, since a new
 * sandbox's rules may come late. */
int knock(const char *address, bool should_get_through, sandpool_error **error);
