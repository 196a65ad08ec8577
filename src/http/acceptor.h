/* Accepts connections only while there is room for them, so that the rest wait in the kernel's queue. Left to itself,
 * libmicrohttpd would accept them and hang up without a word. */
#pragma once

#include "http/clients.h"
#include "http/loop.h"
#include "http/shortages.h"

struct acceptor {
    int listener;
    int stop_fd; /* the thread ends once this is readable */
    struct loop *loop;
    struct clients *clients;
    struct shortages *shortages;
};

/* The body of a thread, whose argument is a struct acceptor. */
void *acceptor_run(void *context);
