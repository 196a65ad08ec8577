#include "session/records.h"

#include <string.h>

void record_put_variables(struct json_writer *json, const struct texts *variables)
{
    if (!variables || variables->count == 0)
        return;
    json_open(json, "env", '[');
    for (size_t i = 0; i < variables->count; i++)
        json_put_sized_text(json, NULL, variables->items[i], strcspn(variables->items[i], "="));
    json_close(json, ']');
}

int record_session(const struct caller *caller, struct session_record event, sandpool_error **error)
{
    AUTO(record_free) struct audit_record record = {0};
    struct json_writer *json = record_begin(&record, "session");
    if (!json)
        return fail_memory(error);
    const char *session = event.session ? event.session : caller->session;
    json_put_text(json, "tenant", caller->tenant ? caller->tenant->name : NULL);
    json_put_text(json, "session", session && *session ? session : NULL);
    json_put_text(json, "action", event.action);
    json_put_text(json, "method", caller->method);
    json_put_text(json, "route", caller->route);
    json_put_text(json, "path", event.path);
    if (event.name)
        json_put_text(json, "name", event.name);
    if (event.checkpoint)
        json_put_text(json, "checkpoint", event.checkpoint);
    if (event.to)
        json_put_text(json, "to", event.to);
    if (event.reason)
        json_put_text(json, "reason", event.reason);
    if (event.process)
        json_put_integer(json, "process", event.process);
    if (event.number_name)
        json_put_integer(json, event.number_name, event.number);
    record_put_variables(json, event.env);
    json_put_text(json, "error", event.failure ? sandpool_error_message(event.failure) : NULL);
    return pool_record(caller->pool, caller->tenant, &record, error);
}

int record_outcome(const struct caller *caller, struct session_record record, int result, sandpool_error **cause,
                   sandpool_error **error)
{
    record.failure = result < 0 ? *cause : NULL;
    record_session(caller, record, NULL);
    return result < 0 ? fail_with(error, cause) : result;
}

int record_upload(const struct caller *caller, const char *session, const char *path, uint64_t size,
                  sandpool_error **error)
{
    AUTO(record_free) struct audit_record record = {0};
    struct json_writer *json = record_begin(&record, "upload");
    if (!json)
        return fail_memory(error);
    json_put_text(json, "tenant", caller->tenant ? caller->tenant->name : NULL);
    json_put_text(json, "session", session);
    json_put_text(json, "path", path);
    json_put_integer(json, "size", (int64_t)size);
    return pool_record(caller->pool, caller->tenant, &record, error);
}

void record_put_connection(sandpool_pool *pool, const struct profile *profile, const struct egress_event *event,
                           struct json_writer *json)
{
    json_put_integer(json, "connection", (int64_t)(event->connection & INT64_MAX));
    json_put_text(json, "host", event->wanted->host);
    json_put_integer(json, "port", event->wanted->port);
    json_put_text(json, "address", event->address);
    if (event->upstream)
        json_put_text(json, "upstream", event->upstream->endpoint.host);
    if (event->is_end) {
        json_put_integer(json, "bytes_sent", (int64_t)event->bytes_sent);
        json_put_integer(json, "bytes_received", (int64_t)event->bytes_received);
    } else {
        json_put_bool(json, "allowed", !event->error);
        metrics_count(&pool_audit(pool)->metrics, METRIC_CONNECTIONS, 1,
                      LABELS(profile->name, event->error ? "refused" : "allowed"));
    }
    json_put_text(json, "error", event->error);
}
