#include "audit/record.h"

#include "audit/chain.h"

#include <time.h>

struct timestamp timestamp_of(time_t seconds, long milliseconds)
{
    struct tm parts = {0};
    struct timestamp stamp;
    gmtime_r(&seconds, &parts);
    size_t length = strftime(stamp.text, sizeof stamp.text, "%Y-%m-%dT%H:%M:%S", &parts);
    snprintf(stamp.text + length, sizeof stamp.text - length, ".%03ldZ", milliseconds);
    return stamp;
}

struct json_writer *record_begin(struct audit_record *record, const char *event)
{
    struct json_writer *json = &record->json;
    if (!(json->stream = buffer_stream(&record->bytes)))
        return NULL;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    json_open(json, NULL, '{');
    json_put_integer(json, "v", AUDIT_FORMAT);
    json_put_text(json, "time", timestamp_of(now.tv_sec, now.tv_nsec / 1000000).text);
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
