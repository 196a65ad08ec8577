/* A job's tests, and how they are judged. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "config/config.h"

#include <sandpool/grade.h>

struct sandpool_tests {
    struct arena arena;
    struct buffer items; /* of sandpool_test, whose bytes are in the arena */
    sandpool_comparison comparison;
    double tolerance;
    const char *checker_language, *checker_code; /* NULL for none */
    int64_t compile_timeout_ms, output_limit;    /* 0 for the usual */
    bool stops_on_failure;

    /* For a caller that judges by itself: exit code 0 is accepted, and all output is kept that can be. */
    bool only_run;
    struct texts fetched; /* paths of files to bring back after the last test */
};

DEFINE_RELEASE(sandpool_tests, sandpool_tests_free)

static inline size_t tests_count(const sandpool_tests *tests)
{
    return BUFFER_COUNT(&tests->items, sandpool_test);
}

static inline const sandpool_test *tests_item(const sandpool_tests *tests, size_t index)
{
    return &BUFFER_ITEMS(&tests->items, const sandpool_test)[index];
}

/* Whether only its exit code would tell, which a program can give before any of its asserts. */
static inline bool test_has_no_answer(const sandpool_tests *tests, const sandpool_test *test)
{
    return !tests->only_run && !test->expected && !tests->checker_code;
}
