/* One job on its way, as the steps of grading share it. */
#pragma once

#include "grade/report.h"
#include "grade/tests.h"
#include "run/request.h"

/* A test that ran well, and whose output the checker has yet to see. */
struct unchecked {
    size_t test;
    struct buffer output;
};

struct grading {
    sandpool_pool *pool;
    const sandpool_request *request; /* the caller's */
    const sandpool_tests *tests;
    sandpool_report *report;
    size_t *blocks; /* for each test, its program among the sitting's blocks */
    struct id mark; /* what a language's `finish` writes */
    size_t next;    /* the first test that has not run */
    bool has_stopped;
    struct buffer unchecked; /* of struct unchecked */
    size_t unchecked_bytes;
    int64_t last_sandbox; /* by lease_identity */
};

static inline int64_t grading_compile_timeout(const struct grading *grading, const struct profile *profile)
{
    int64_t asked = grading->tests->compile_timeout_ms;
    return !asked ? profile->limits.timeout : asked < profile->limits.max_timeout ? asked : profile->limits.max_timeout;
}
