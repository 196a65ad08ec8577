/* The count of graded jobs, for the summary of `sandpool grade`. */
#pragma once

#include "base/error.h"
#include "base/json.h"

/* Start with a zeroed one. */
struct tally {
    void *tasks; /* a tree, by task_id */
    int64_t graded, accepted;
    int64_t alone, accepted_alone; /* jobs with no task_id, of which each is a task */
    json_object *verdicts;         /* how many jobs got each */
};

/* Takes a line of the results. */
int tally_add(struct tally *tally, json_object *result, sandpool_error **error);

/* The chance that one of k jobs of a task is accepted, estimated without bias and averaged over the tasks. Negative if
 * some task has fewer than k. */
double tally_pass_at(const struct tally *tally, int64_t k);

void tally_free(struct tally *tally);
