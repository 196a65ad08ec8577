#include "front/e2b/listing.h"

#include "base/calendar.h"
#include "base/text.h"
#include "front/api/files.h"
#include "http/answer.h"

#include <inttypes.h>
#include <sys/param.h>

/* Clients use a feature only from the version of E2B's agent that brought it. */
#define AGENT_VERSION "0.6.4"

enum { USUAL_PAGE = 100 };

struct row {
    char key[64]; /* sorts by the time of opening, and serves as a page's token */
    const char *json;
};

struct query {
    const struct call *call;
    struct buffer metadata; /* names and values, each ended by a NUL */
    int64_t after_ms;
    struct arena arena;
    struct buffer rows;
};

static const char *state_of(const struct keyed_facts *facts)
{
    return facts->paused_ms ? "paused" : "running";
}

static void put_pausing(const struct keyed_facts *facts, struct json_writer *json)
{
    int64_t retention_ms = facts->rules.retention_ms;
    if (retention_ms)
        json_put_integer(json, "pausedRetentionSeconds", retention_ms / 1000);
    else
        json_put_text(json, "pausedRetentionSeconds", NULL);
    if (retention_ms && facts->paused_ms)
        files_put_time_ms(json, "expiresAt", facts->paused_ms + retention_ms);
    else
        json_put_text(json, "expiresAt", NULL);
    json_open(json, "lifecycle", '{');
    json_put_bool(json, "autoResume", facts->rules.resumes_on_request);
    json_put_text(json, "onTimeout", facts->rules.pauses_at_end ? "pause" : "kill");
    json_close(json, '}');
}

void e2b_put_sandbox(const struct keyed_facts *facts, struct json_writer *json)
{
    AUTO(json_object_put_p) json_object *description = json_tokener_parse(facts->description);
    json_object *metadata = json_member(description, "metadata", json_type_object);
    if (metadata && facts->news)
        json_object_object_add(metadata, "sandpool.woke", json_object_new_string(facts->news));
    const char *metadata_text = metadata ? json_object_get_string(metadata) : NULL;
    const struct limits *limits = &facts->profile->limits;
    json->failed |= !metadata_text;
    json_put_text(json, "templateID", json_member_text(description, "templateID"));
    json_put_text(json, "alias", json_member_text(description, "templateID"));
    json_put_text(json, "sandboxID", facts->id.text);
    json_put_text(json, "clientID", "sandpool");
    json_put_text(json, "envdVersion", AGENT_VERSION);
    json_put_text(json, "state", state_of(facts));
    files_put_time_ms(json, "startedAt", facts->opened_ms);
    files_put_time_ms(json, "endAt", facts->ends_ms);
    json_put_integer(json, "cpuCount", (limits->millicpus + 999) / 1000);
    json_put_integer(json, "memoryMB", limits->memory >> 20);
    json_put_integer(json, "diskSizeMB", limits->workspace >> 20);
    put_pausing(facts, json);
    json_put_literal(json, "metadata", metadata_text ? metadata_text : "{}");
}

static void query_free(struct query *query)
{
    buffer_free(&query->metadata);
    buffer_free(&query->rows);
    arena_free(&query->arena);
}

/* The client has encoded each name and value, then the pairs as a query, and then that as a parameter. */
static int read_metadata(struct query *query, sandpool_error **error)
{
    AUTO(free_p) char *copy = strdup(call_parameter(query->call, "metadata"));
    for (char *rest = copy, *value = NULL; (value = strsep(&rest, "&")) && *value;) {
        char *parts[2] = {strsep(&value, "=")};
        if (!(parts[1] = value))
            return fail(error, SANDPOOL_E_INVALID, "'metadata' in the query must be NAME=value, joined by &");
        for (size_t i = 0; i < COUNT(parts); i++) {
            MHD_http_unescape(parts[i]);
            MHD_http_unescape(parts[i]);
            buffer_append(&query->metadata, parts[i], strlen(parts[i]) + 1);
        }
    }
    return !copy || query->metadata.failed ? fail_memory(error) : 0;
}

static int read_earliest(struct query *query, sandpool_error **error)
{
    const char *text = call_parameter(query->call, "startedAfter");
    if (*text && !parse_time(text, &query->after_ms))
        return fail(error, SANDPOOL_E_INVALID, "'startedAfter' must be a time such as 2027-01-31T03:00:00Z");
    return 0;
}

static bool is_wanted(const struct query *query, const struct keyed_facts *facts)
{
    AUTO(json_object_put_p) json_object *description = json_tokener_parse(facts->description);
    json_object *metadata = json_member(description, "metadata", json_type_object);
    /* The first version of this route knows only running ones. */
    const char *state =
        text_starts_with(query->call->route->pattern, "/v2/") ? call_parameter(query->call, "state") : "running";
    const char *template = call_parameter(query->call, "template");
    for (size_t at = 0; at < query->metadata.size;) {
        const char *name = query->metadata.data + at;
        const char *value = name + strlen(name) + 1;
        if (!json_member(metadata, name, json_type_string) || !text_equal(json_member_text(metadata, name), value))
            return false;
        at += strlen(name) + strlen(value) + 2;
    }
    return (!*state || strstr(state, state_of(facts))) && facts->opened_ms >= query->after_ms &&
           (!*template || text_equal(template, json_member_text(description, "templateID")));
}

static void put_row(struct json_writer *json, const void *facts)
{
    e2b_put_sandbox(facts, json);
}

static bool collect(void *context, const struct keyed_facts *facts)
{
    struct query *query = context;
    AUTO(buffer_free) struct buffer text = {0};
    if (!is_wanted(query, facts))
        return false;
    struct row row = {.json = json_compose(&text, put_row, facts) ? arena_text(&query->arena, text.data) : NULL};
    snprintf(row.key, sizeof row.key, "%016" PRId64 "%s", facts->opened_ms, facts->id.text);
    buffer_append(&query->rows, &row, sizeof row);
    return query->rows.failed |= !row.json;
}

static int by_key(const void *left, const void *right, void *direction)
{
    const struct row *first = *(int *)direction > 0 ? left : right;
    const struct row *second = *(int *)direction > 0 ? right : left;
    return strcmp(first->key, second->key);
}

int e2b_serve_list(struct call *call, sandpool_error **error)
{
    const struct caller caller = call_caller(call);
    AUTO(query_free) struct query query = {.call = call};
    AUTO(json_answer_free) struct json_answer document = {0};
    int direction = text_equal(call_parameter(call, "order"), "asc") ? 1 : -1;
    uint64_t limit = USUAL_PAGE;
    struct row last = {0};
    snprintf(last.key, sizeof last.key, "%s", call_parameter(call, "nextToken"));
    TRY(call_number_parameter(call, "limit", &limit, error));
    TRY(read_metadata(&query, error));
    TRY(read_earliest(&query, error));
    TRY(keyed_list(&caller, collect, &query, error));
    TRY(query.rows.failed ? fail_memory(error) : answer_begin(&document, error));
    struct row *rows = BUFFER_ITEMS(&query.rows, struct row);
    size_t count = BUFFER_COUNT(&query.rows, struct row);
    size_t at = 0;
    if (count > 0)
        qsort_r(rows, count, sizeof *rows, by_key, &direction);
    while (*last.key && at < count && by_key(&rows[at], &last, &direction) <= 0)
        at++;
    json_open(&document.json, NULL, '[');
    for (size_t end = MIN(count, at + MAX(limit, 1)); at < end; at++)
        json_put_literal(&document.json, NULL, rows[at].json);
    json_close(&document.json, ']');
    struct MHD_Response *response = answer_take_response(&document);
    if (response && at < count)
        MHD_add_response_header(response, "X-Next-Token", rows[at - 1].key);
    return answer(call, MHD_HTTP_OK, "application/json", response, error);
}
