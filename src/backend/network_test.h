/* Proof that a pod's network is closed: the pod tries to connect to a listener of this process and must fail, where a
 * control pod with no network policy succeeded. Nothing is sent, and nothing else is tried. */
#pragma once

#include "base/error.h"

#include <pthread.h>
#include <stdbool.h>

/* The exit code of `sandpool kit` when the test gives the wrong result. */
enum { NETWORK_TEST_FAILED = 3 };

/* What the pod connects to. A thread takes each connection at once, since a full backlog would pass for a fence.
 * Start with a zeroed one. */
struct test_listener {
    char address[80]; /* empty until it is open */
    int listener;
    pthread_t thread;
};

/* On a free port of `host`, a numeric address. */
int test_listener_open(struct test_listener *target, const char *host, sandpool_error **error);
void test_listener_close(struct test_listener *target);

/* Gives whether the test went as wished: a fence must stop several tries in a row. It goes on for some seconds, since a
 * new sandbox's rules may come late. */
int network_test(const char *address, bool should_get_through, sandpool_error **error);
