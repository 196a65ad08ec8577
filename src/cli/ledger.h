/* The results file of `sandpool grade`, which is also what lets it go on where it stopped. */
#pragma once

#include "base/digest.h"
#include "cli/tally.h"

/* Start with {.fd = -1}. */
struct ledger {
    const char *path; /* "-" for stdout */
    int fd;
    struct buffer done; /* of struct done_job, by line: those of an earlier run */
    struct tally tally;
};

/* Takes the file for this process alone, and reads what is there. A last line that was cut off is dropped. */
int ledger_open(struct ledger *ledger, const char *path, sandpool_error **error);

/* Gives 1 if that line of the jobs has a result, or 0. It fails if the result is another job's. */
int ledger_has(const struct ledger *ledger, int64_t line, const struct digest *job, sandpool_error **error);

/* `report` is as /v1/grade gives it, and `task_id` may be NULL. */
int ledger_add(struct ledger *ledger, int64_t line, const struct digest *job, json_object *task_id, json_object *report,
               sandpool_error **error);

void ledger_close(struct ledger *ledger);
