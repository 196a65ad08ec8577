/* Calls to an engine's REST API. Each uses a connection of its own, so an engine may be shared between threads. */
#pragma once

#include "base/http.h"
#include "base/watch.h"

#include <limits.h>

struct engine {
    char address[512];           /* as the user would write it */
    char socket[108];            /* empty for TCP */
    char origin[512];            /* scheme and authority */
    char certificates[PATH_MAX]; /* the folder; empty for none */
    int minor_version;           /* of API 1.x; 0 until negotiated */
    bool is_podman;
    int cancel_fd; /* calls end early once it is readable; -1 for never. Each operation has a copy with its own */
};

/* Fails only when there is no reply: the caller judges the status. The path comes without the version. */
__attribute__((format(printf, 5, 6))) int api_call(const struct engine *engine, struct http_request request,
                                                   struct http_reply *reply, sandpool_error **error, const char *path,
                                                   ...);

/* Gives 0 for a 2xx status. Otherwise fails with "Docker could not ACTION: " and the engine's own words. */
int api_check(const struct engine *engine, const struct http_reply *reply, const char *action, sandpool_error **error);

/* Checks that an engine answers, and agrees on the API version. */
int api_negotiate(struct engine *engine, sandpool_error **error);

/* A connection on which the caller speaks HTTP itself. */
int api_connect(const struct engine *engine, CURL **connection, sandpool_error **error);

/* "Docker" or "Podman", and the program's name. */
const char *engine_name(const struct engine *engine);
const char *engine_program(const struct engine *engine);
