/* Choosing audit records, and showing them to a person. */
#pragma once

#include "audit/reader.h"
#include "audit/record.h"

enum audit_filter {
    BY_ID,
    BY_EVENT,
    BY_TENANT,
    BY_AGENT,
    BY_SESSION,
    BY_PROFILE,
    BY_STATUS,
    BY_ALERT,
    BY_RULE,
    AUDIT_FILTERS
};

/* Start with a zeroed one, and set the first four. */
struct audit_view {
    const char *wanted[AUDIT_FILTERS]; /* NULL for any */
    struct timestamp since, until;     /* empty for no bound */
    bool json, summary;

    uint64_t shown, damaged;
    json_object *tallies;
    struct buffer durations; /* of double */
};

/* Refuses a filter that no record could match, which would look like a clean result. */
int audit_view_check(const struct audit_view *view, sandpool_error **error);

log_visitor audit_view_add;
void audit_view_finish(struct audit_view *view);
void audit_view_free(struct audit_view *view);
