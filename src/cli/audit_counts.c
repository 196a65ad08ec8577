#include "cli/audit_counts.h"

#include "audit/search/filter.h"
#include "base/text.h"
#include "cli/remote.h"

#include <ctype.h>
#include <inttypes.h>

enum { SHORTEST_ID = 8 };

static json_object *need_member(json_object *object, const char *key, json_object *(*make)(void))
{
    if (object && !json_object_object_get(object, key))
        json_object_object_add(object, key, make());
    return json_object_object_get(object, key);
}

static json_object *new_count(void)
{
    return json_object_new_int64(0);
}

void audit_summary_add(struct audit_gathering *gathering, json_object *record)
{
    static const enum audit_key tallied[] = {BY_EVENT, BY_STATUS, BY_ALERT, BY_RULE, BY_TENANT, BY_PROFILE, BY_AGENT};
    bool is_run = text_equal(json_member_text(record, "event"), "run");
    for (size_t i = 0; i < (is_run ? COUNT(tallied) : 1); i++) {
        json_object *counts = need_member(gathering->gathered, audit_key_member(tallied[i]), json_object_new_object);
        const char *value = NULL;
        for (size_t j = 0; (value = audit_value(record, tallied[i], j)); j++)
            json_object_int_inc(need_member(counts, value, new_count), 1);
    }
    if (is_run)
        buffer_append(&gathering->durations,
                      &(double){json_object_get_double(json_member(record, "duration_ms", json_type_double))},
                      sizeof(double));
}

static int by_value(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) - (*(const double *)left < *(const double *)right);
}

static void add_durations(struct audit_gathering *gathering)
{
    static const struct {
        const char *name;
        size_t percent;
    } points[] = {{"p50", 50}, {"p99", 99}, {"max", 100}};
    size_t count = BUFFER_COUNT(&gathering->durations, double);
    json_object *durations = count ? need_member(gathering->gathered, "duration_ms", json_object_new_object) : NULL;
    if (!durations)
        return;
    qsort(gathering->durations.data, count, sizeof(double), by_value);
    for (size_t i = 0; i < COUNT(points); i++) {
        double value = BUFFER_ITEMS(&gathering->durations, double)[(count * points[i].percent + 99) / 100 - 1];
        char text[32];
        snprintf(text, sizeof text, "%.3f", value);
        json_object_object_add(durations, points[i].name, json_object_new_double_s(value, text));
    }
}

void audit_summary_print(struct audit_gathering *gathering)
{
    add_durations(gathering);
    if (gathering->json) {
        remote_print_json(gathering->gathered);
        return;
    }
    json_object_object_foreach (gathering->gathered, group, counts) {
        json_object_object_foreach (counts, name, count) {
            AUTO(free_p) char *printable = text_line(name);
            printf("%-12s  %-24s  %s\n", group, printable ? printable : "", json_object_get_string(count));
        }
    }
}

/* Writes N for each number and each hexadecimal id, so that messages that differ only in those are one cause. */
static void append_masked(struct buffer *cause, const char *message)
{
    while (*message) {
        size_t size = 0;
        while (isalnum((unsigned char)message[size]))
            size++;
        size_t digits = strspn(message, "0123456789");
        bool is_id = size >= SHORTEST_ID && strspn(message, "0123456789abcdef") == size;
        size_t masked = is_id ? size : digits;
        size = size ? size : 1;
        buffer_append_text(cause, masked ? "N" : "");
        buffer_append(cause, message + masked, size - masked);
        message += size;
    }
}

/* The cause is the message's first clause. The rest is advice, which the row's detail has. */
static void name_error(const char *message, struct buffer *cause)
{
    AUTO(free_p) char *clause = strndup(message, strcspn(message, ";\n"));
    buffer_append_text(cause, "error: ");
    append_masked(cause, clause ? clause : message);
}

static void name_cause(json_object *record, struct buffer *cause)
{
    const char *status = json_member_text(record, "status");
    const char *type = json_member_text(json_member(record, "exception", json_type_object), "type");
    json_object *violation = NULL;
    for (size_t i = 0; text_equal(status, "rejected") && (violation = json_member_item(record, "violations", i)); i++) {
        if (text_equal(json_member_text(violation, "action"), "deny")) {
            buffer_printf(cause, "rejected by %s", json_member_text(violation, "rule"));
            return;
        }
    }
    if (text_equal(status, "error") && *json_member_text(record, "error"))
        name_error(json_member_text(record, "error"), cause);
    else if (!text_equal(status, "failed"))
        buffer_append_text(cause, status);
    else if (*type)
        buffer_append_text(cause, type);
    else
        buffer_printf(cause, "exit code %" PRId64, json_member_integer(record, "exit_code", 0));
}

static const char *detail_of(json_object *record)
{
    const char *const details[] = {
        json_member_text(record, "error"),
        json_member_text(json_member(record, "exception", json_type_object), "message"),
        json_member_text(record, "hint"),
        json_member_text(json_member_item(record, "violations", 0), "message"),
    };
    for (size_t i = 0; i < COUNT(details); i++)
        if (*details[i])
            return details[i];
    return NULL;
}

bool audit_causes_add(struct audit_gathering *gathering, json_object *record)
{
    if (!text_equal(json_member_text(record, "event"), "run") || text_equal(json_member_text(record, "status"), "ok"))
        return false;
    AUTO(buffer_free) struct buffer cause = {0};
    name_cause(record, &cause);
    bool has_raised =
        text_equal(json_member_text(record, "status"), "failed") && json_member(record, "exception", json_type_object);
    /* The hint tells one missing module from another. */
    AUTO(buffer_free) struct buffer key = {0};
    buffer_printf(&key, "%s\n%s", buffer_text(&cause), has_raised ? json_member_text(record, "hint") : "");
    json_object *group = need_member(gathering->gathered, buffer_text(&key), json_object_new_object);
    if (!group)
        return false;
    json_object_int_inc(need_member(group, "runs", new_count), 1);
    json_object_object_add(group, "cause", json_object_new_string(buffer_text(&cause)));
    json_object_object_add(group, "latest", json_object_new_string(json_member_text(record, "id")));
    json_object_object_add(group, "detail", detail_of(record) ? json_object_new_string(detail_of(record)) : NULL);
    return true;
}

static int by_runs(const void *left, const void *right)
{
    json_object *a = *(json_object *const *)left;
    json_object *b = *(json_object *const *)right;
    int64_t more = json_member_integer(b, "runs", 0) - json_member_integer(a, "runs", 0);
    int order = more ? (more > 0) - (more < 0) : strcmp(json_member_text(a, "cause"), json_member_text(b, "cause"));
    return order ? order : strcmp(json_member_text(a, "detail"), json_member_text(b, "detail"));
}

void audit_causes_print(struct audit_gathering *gathering)
{
    AUTO(json_object_put_p) json_object *rows = json_object_new_array();
    if (!rows)
        return;
    json_object_object_foreach (gathering->gathered, cause, group) {
        (void)cause;
        json_object_array_add(rows, json_object_get(group));
    }
    json_object_array_sort(rows, by_runs);
    remote_print_rows(rows, (const char *const[]){"runs", "cause", "latest", "detail", NULL}, gathering->json);
}
