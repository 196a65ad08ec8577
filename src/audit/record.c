#include "audit/record.h"

#include "audit/chain.h"
#include "base/calendar.h"
#include "base/clock.h"

struct json_writer *record_begin(struct audit_record *record, const char *event)
{
    struct json_writer *json = &record->json;
    if (!(json->stream = buffer_stream(&record->bytes)))
        return NULL;
    json_open(json, NULL, '{');
    json_put_integer(json, "v", AUDIT_FORMAT);
    json_put_text(json, "time", timestamp_ms(clock_wall_ms()).text);
    json_put_text(json, "event", event);
    return json;
}

bool record_finish(struct audit_record *record)
{
    return record->json.stream && json_finish(&record->json) && !record->bytes.failed;
}

void record_free(struct audit_record *record)
{
    if (record->json.stream)
        fclose(record->json.stream);
    buffer_free(&record->bytes);
}
