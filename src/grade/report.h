/* What came of grading a job. */
#pragma once

#include "run/result.h"

#include <sandpool/grade.h>

struct graded_test {
    sandpool_verdict verdict;
    sandpool_block block;
    const char *note; /* NULL for none */
};

struct fetched_file {
    const char *path;
    struct buffer bytes;
};

struct sandpool_report {
    struct arena arena;
    struct id id; /* of its first run in the audit log */
    int64_t duration_us, queue_us;
    bool has_build, was_cached;
    sandpool_block build; /* the first that failed, or else the last */
    bool build_timed_out;
    struct graded_test *tests;
    size_t count;
    struct buffer files; /* of struct fetched_file */
};

DEFINE_RELEASE(sandpool_report, sandpool_report_free)

/* Every test starts as skipped. */
int report_new(size_t count, sandpool_report **report, sandpool_error **error);

/* Its note is made one printable line. */
__attribute__((format(printf, 4, 5))) void report_fail_test(sandpool_report *report, size_t index,
                                                            sandpool_verdict verdict, const char *format, ...);

/* Makes these tests skipped again. */
void report_forget_from(sandpool_report *report, size_t index);

/* The first writes into an open object. */
void report_put_members(const sandpool_report *report, struct json_writer *json);
void report_put_json(const sandpool_report *report, struct json_writer *json);

void block_free_streams(sandpool_block *block);
