/* What the rules are given for one run, and what they find. */
#pragma once

#include "base/buffer.h"
#include "config/config.h"

#include <sandpool/result.h>

struct sandpool_violation {
    const char *rule;
    const char *message; /* what was found, and what to do instead */
    size_t line;
    bool denies;
};

/* Has a sandbox's own Python parse the code, and appends its report: see src/warden/python/sandpool_inspect.py.
 * A parser that gives no whole answer is no failure here; it leaves the report unfinished. */
typedef int policy_inspector(void *context, const struct buffer *question, struct buffer *report,
                             sandpool_error **error);

/* One run's checks. */
struct policy_check {
    const struct profile *profile;
    struct arena *arena;       /* for the violations' texts */
    policy_inspector *inspect; /* called only for Python that has a word which some rule needs */
    void *context;
    bool is_cell; /* the present block; in Python it may have magics */
    /* Code inside code multiplies the work, so limits hold for the run as a whole. */
    size_t inspections;
    size_t code_bytes, work;
    int64_t pattern_us;
};
