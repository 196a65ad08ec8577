/* One record, as it is being written. */
#pragma once

#include "base/json.h"

/* Start with a zeroed one. */
struct audit_record {
    struct buffer bytes;
    struct json_writer json;
};

/* Writes the format, the time and the event. The caller adds its members to what this gives. NULL without memory. */
struct json_writer *record_begin(struct audit_record *record, const char *event);

/* Leaves the object open in `bytes`, for chain_seal. False if memory ran out at any point. */
bool record_finish(struct audit_record *record);

void record_free(struct audit_record *record);
