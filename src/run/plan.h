/* From a request to the blocks that will run. All of it is decided before a sandbox is asked for. */
#pragma once

#include "config/config.h"
#include "run/request.h"
#include "run/result.h"
#include "session/contexts.h"

struct step {
    size_t block; /* its index in the result */
    const struct language *language;
    const char *code;
    struct digest sha256;
    bool is_cell;
    const char *extension;
    const char *filename; /* NULL for none; not checked */
};

/* Start with a zeroed one. It must not outlive the request or the config. */
struct plan {
    struct arena arena;
    const struct profile *profile;
    struct context context; /* a copy of the session's, if it has one */
    bool stateful;          /* blocks in the context's language are its cells */
    struct texts session_variables;
    int64_t timeout_ms;
    int64_t cpu_ms, memory; /* for each block; 0 for no limit but the profile's */
    int64_t deadline;       /* for the whole run; 0 for none */
    struct buffer steps;    /* of struct step */
};

/* The plan's profile must be set. Adds every block to the result, as skipped or not run. If there is nothing to run,
 * the plan has no steps and the result says why. */
int plan_make(const sandpool_config *config, const sandpool_request *request, struct plan *plan,
              sandpool_result *result, sandpool_error **error);

/* As config_language, but it also takes "python3.12" for "python". */
const struct language *plan_find_language(const sandpool_config *config, const char *tag);

/* Against the profile's max_timeout. `what` is such as "a timeout". */
int plan_check_time(const struct profile *profile, const char *what, int64_t milliseconds, sandpool_error **error);

void plan_free(struct plan *plan);
