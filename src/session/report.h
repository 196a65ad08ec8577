/* What a session's client is told about its last wake. */
#pragma once

#include "base/json.h"

/* Start with a zeroed one. */
struct wake_report {
    bool exists, is_told;
    int64_t age_ms;    /* of the checkpoint that it woke from */
    bool is_recovered; /* it had not been parked, so what happened after that checkpoint is gone */
    struct buffer warning;
    /* What did not come back. The names are each ended by a NUL. */
    struct buffer variables, contexts;
    int64_t processes, files;
};

void report_free(struct wake_report *report);

/* Adds those that the list lacks, up to a few hundred. `names` is untrusted. */
void report_add_names(struct buffer *list, const struct buffer *names);

bool report_has_losses(const struct wake_report *report);

/* The members of an object for the report in `context`, and the same read back. */
void report_put(struct json_writer *json, const void *context);
void report_read(json_object *object, struct wake_report *report);

/* Appends sentences for a model, or nothing if all came back. */
void report_explain(const struct wake_report *report, struct buffer *hint);
