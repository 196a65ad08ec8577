/* The stream of messages that a pull or a build answers with. A failure comes in it too, under the status 200. */
#pragma once

#include "backend/engine/api.h"

/* Start with {.watch = ...}. */
struct progress {
    const struct watch *watch;
    struct buffer line;
    struct buffer failure;
    struct buffer built; /* the new image's id */
    int64_t next_report;
};

void progress_free(struct progress *progress);

/* POSTs the request, and reports as it goes. Fails only when there is no reply; any refusal is in `failure`. */
int progress_follow(const struct engine *engine, struct http_request request, const char *path,
                    struct progress *progress, sandpool_error **error);
