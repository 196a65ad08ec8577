/* From how a test's program ended, and what it wrote, to its verdict. */
#pragma once

#include "grade/grading.h"
#include "run/capture.h"
#include "run/job.h"

/* One test while it runs. */
struct attempt {
    struct grading *grading;
    struct job *job;
    size_t test;
    bool needs_mark;
    struct own_limits limits;
    struct capture capture;
    struct buffer streams[2]; /* whole, unless the tests are only run */
    bool is_past_limit;
};

struct attempt attempt_begin(struct grading *grading, struct job *job, size_t test);
void attempt_free(struct attempt *attempt);

/* For an execution, with the attempt as its context. */
sandpool_output_fn attempt_take_output;

/* Fills in the report's test. One that is left to the checker is accepted for now. */
int attempt_judge(struct attempt *attempt, const struct outcome *outcome, sandpool_error **error);

/* Whether its program must write the mark, in a language that can. */
bool test_wants_mark(const sandpool_tests *tests, const sandpool_test *test);
