/* What a keyed session has beyond another. keyed.h has what is done with it. */
#pragma once

#include "base/id.h"
#include "config/config.h"

/* A session's id, and then as much again that is secret. */
struct session_token {
    char text[2 * sizeof(struct id) - 1];
};

struct keyed_facts {
    struct id id;
    struct tenant_name tenant;
    struct session_token access, traffic;
    const char *description; /* as it was opened with */
    const struct profile *profile;
    int64_t opened_ms, ends_ms; /* since 1970 */
};
