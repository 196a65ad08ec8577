/* An answer that follows a session's channel, and holds no thread. */
#pragma once

#include "http/call.h"

#include <sandpool/session.h>

/* The first member of a front's own state, which is allocated with malloc and owns nothing else. */
struct follower {
    struct source source;
    /* Appends to `text` what the client gets for an event, or with a NULL one for the failure that ends the answer. */
    void (*translate)(struct follower *follower, const sandpool_event *event, const sandpool_error *cause);
    struct buffer text; /* may start with the answer's opening */
    int64_t deadline;   /* at which it fails as "deadline_exceeded"; 0 for none */
    bool has_ended;     /* `translate` may set it */
    sandpool_channel *channel;
    size_t sent;
};

int follower_fail_deadline(sandpool_error **error);

/* Takes the follower and the channel over. */
int follower_answer(struct call *call, struct follower *follower, sandpool_channel **channel, const char *type,
                    struct stream_order order, sandpool_error **error);
