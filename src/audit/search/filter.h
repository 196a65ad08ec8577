/* Which records a search wants. The command line's flags and the route's parameters have the same names. */
#pragma once

#include "base/calendar.h"
#include "base/error.h"
#include "base/json.h"

enum audit_key {
    BY_ID,
    BY_EVENT,
    BY_TENANT,
    BY_AGENT,
    BY_SESSION,
    BY_PROFILE,
    BY_STATUS,
    BY_ALERT,
    BY_RULE,
    AUDIT_KEYS
};

/* A zeroed one wants every record. */
struct audit_filter {
    const char *wanted[AUDIT_KEYS]; /* NULL for any */
    struct timestamp since, until;  /* empty for no bound */
    const char *reader;             /* the tenant that asks, who gets only its own records; NULL for an admin */
};

const char *audit_key_name(enum audit_key key);
const char *audit_key_member(enum audit_key key);

/* The record's values for a key, one by one, and then NULL. */
const char *audit_value(json_object *record, enum audit_key key, size_t index);

/* Refuses a filter that no record could match, which would look like a clean result. */
int audit_filter_check(const struct audit_filter *filter, sandpool_error **error);

/* Reads a date or a time ago. `name` is for the message. It leaves `stamp` as it is for a NULL or empty text. */
int audit_parse_time(const char *name, const char *text, struct timestamp *stamp, sandpool_error **error);

bool audit_filter_wants(const struct audit_filter *filter, json_object *record);
