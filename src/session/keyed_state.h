/* What a keyed session has beyond another. keyed.h has what is done with it. */
#pragma once

#include "base/id.h"
#include "config/config.h"

/* A session's id, and then as much again that is secret. */
struct session_token {
    char text[2 * sizeof(struct id) - 1];
};

struct keyed_rules {
    int64_t life_ms;
    bool pauses_at_end;      /* of that life, in place of ending */
    bool keeps_only_files;   /* when it does */
    bool resumes_on_request; /* otherwise a paused one refuses all but to resume */
    int64_t retention_ms;    /* of a paused one; 0 for the store's */
};

struct keyed_facts {
    struct id id;
    struct tenant_name tenant;
    struct session_token access, traffic;
    const char *description; /* as it was opened with */
    const struct profile *profile;
    const char *news; /* in a description: what its last wake lost, in words; NULL for nothing */
    struct keyed_rules rules;
    int64_t opened_ms, ends_ms, paused_ms; /* since 1970; the last is 0 unless it is paused */
};
