#include "cli/audit_view.h"

#include "base/text.h"
#include "cli/console.h"
#include "cli/remote.h"

#include <inttypes.h>
#include <strings.h>

/* Where each filter looks: a member, or that key in each item of a list, or with "" the items themselves. */
static const struct {
    const char *member, *item_key;
} places[AUDIT_FILTERS] = {
    {"id", NULL},      {"event", NULL},  {"tenant", NULL}, {"agent", NULL},        {"session", NULL},
    {"profile", NULL}, {"status", NULL}, {"alerts", ""},   {"violations", "rule"},
};

int audit_view_check(const struct audit_view *view, sandpool_error **error)
{
    static const char *const choices[AUDIT_FILTERS] = {
        [BY_EVENT] = " start, run, check, upload, session, process, process_end, rotation, login_failed, serving, "
                     "reloaded, reload_failed, "
                     "connection, connection_end, doctor, continued, recovered,",
        [BY_STATUS] = " ok, failed, timeout, error, rejected, no_code, cancelled, out_of_memory,",
        [BY_ALERT] = " rejected, policy_warning, nonzero_exit, slow, large_output, repeated_code,",
    };
    for (enum audit_filter filter = 0; filter < AUDIT_FILTERS; filter++) {
        char wanted[64];
        if (!choices[filter] || !view->wanted[filter])
            continue;
        snprintf(wanted, sizeof wanted, " %.40s,", view->wanted[filter]);
        if (strchr(view->wanted[filter], ',') || !strcasestr(choices[filter], wanted))
            return fail(error, SANDPOOL_E_INVALID, "'%.80s' is not one of%.*s", view->wanted[filter],
                        (int)strlen(choices[filter]) - 1, choices[filter]);
    }
    return 0;
}

/* NULL past the last. */
static const char *value_of(json_object *record, enum audit_filter filter, size_t index)
{
    if (!places[filter].item_key)
        return index == 0 && *json_member_text(record, places[filter].member)
                   ? json_member_text(record, places[filter].member)
                   : NULL;
    json_object *list = json_member(record, places[filter].member, json_type_array);
    json_object *item = list ? json_object_array_get_idx(list, index) : NULL;
    return !item                      ? NULL
           : *places[filter].item_key ? json_member_text(item, places[filter].item_key)
                                      : json_object_get_string(item);
}

static bool is_wanted(const struct audit_view *view, json_object *record)
{
    for (enum audit_filter filter = 0; filter < AUDIT_FILTERS; filter++) {
        const char *wanted = view->wanted[filter];
        const char *value = "";
        size_t length = wanted && (filter == BY_ID || filter == BY_SESSION) ? strlen(wanted) : SIZE_MAX / 2;
        for (size_t i = 0; wanted && (value = value_of(record, filter, i)) && strncasecmp(value, wanted, length) != 0;
             i++)
            continue;
        if (!value)
            return false;
    }
    const char *time = json_member_text(record, "time");
    return strcmp(time, view->since.text) >= 0 && (!*view->until.text || strcmp(time, view->until.text) < 0);
}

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

static void tally(struct audit_view *view, json_object *record)
{
    static const enum audit_filter tallied[] = {BY_EVENT,  BY_STATUS,  BY_ALERT, BY_RULE,
                                                BY_TENANT, BY_PROFILE, BY_AGENT};
    bool is_run = text_equal(json_member_text(record, "event"), "run");
    for (size_t i = 0; i < (is_run ? COUNT(tallied) : 1); i++) {
        json_object *counts = need_member(view->tallies, places[tallied[i]].member, json_object_new_object);
        const char *value = NULL;
        for (size_t j = 0; (value = value_of(record, tallied[i], j)); j++)
            json_object_int_inc(need_member(counts, value, new_count), 1);
    }
    if (is_run)
        buffer_append(&view->durations,
                      &(double){json_object_get_double(json_member(record, "duration_ms", json_type_double))},
                      sizeof(double));
}

static void print_cell(int width, const char *text)
{
    AUTO(free_p) char *printable = text_line(text && *text ? text : "-");
    printf("%-*s%s", width, printable ? printable : "", width ? "  " : "\n");
}

static void print_row(const char *const cells[9])
{
    static const int widths[] = {24, 12, 32, 10, 10, 10, 13, 9, 0};
    for (size_t i = 0; i < COUNT(widths); i++)
        print_cell(widths[i], cells[i]);
}

static const char *status_of(json_object *record)
{
    if (!text_equal(json_member_text(record, "event"), "connection"))
        return value_of(record, BY_STATUS, 0);
    return json_member_flag(record, "allowed") ? "allowed" : "refused";
}

static void print_record(const struct audit_view *view, json_object *record)
{
    if (view->shown == 0)
        print_row((const char *[]){"TIME", "EVENT", "ID", "TENANT", "AGENT", "PROFILE", "STATUS", "MS", "NOTES"});
    AUTO(buffer_free) struct buffer notes = {0};
    for (enum audit_filter filter = BY_ALERT; filter <= BY_RULE; filter++)
        for (size_t i = 0; value_of(record, filter, i); i++)
            buffer_append_listed(&notes, value_of(record, filter, i));
    json_object *port = json_member(record, "port", json_type_int);
    if (port)
        buffer_printf(&notes, "%s:%d", json_member_text(record, "host"), json_object_get_int(port));
    static const char *const noted[] = {"action", "name",  "command", "address", "reason", "peer",
                                        "method", "route", "path",    "to",      "error"};
    for (size_t i = 0; i < COUNT(noted); i++)
        if (*json_member_text(record, noted[i]))
            buffer_append_listed(&notes, json_member_text(record, noted[i]));
    print_row((const char *[]){json_member_text(record, "time"), value_of(record, BY_EVENT, 0),
                               value_of(record, BY_ID, 0), value_of(record, BY_TENANT, 0),
                               value_of(record, BY_AGENT, 0), value_of(record, BY_PROFILE, 0), status_of(record),
                               json_object_get_string(json_member(record, "duration_ms", json_type_double)),
                               buffer_text(&notes)});
}

int audit_view_add(const struct log_line *line, void *context, sandpool_error **error)
{
    struct audit_view *view = context;
    if (!line->record && view->damaged++ == 0)
        console_say("%s:%" PRIu64 ": passing over a line that is no record; 'sandpool audit verify' says more",
                    line->path, line->number);
    if (!line->record || !is_wanted(view, line->record))
        return 0;
    if (view->summary && !view->tallies && !(view->tallies = json_object_new_object()))
        return fail_memory(error);
    if (view->summary)
        tally(view, line->record);
    else if (view->json)
        remote_print_json(line->record);
    else
        print_record(view, line->record);
    view->shown++;
    return ferror(stdout) && errno != EPIPE ? fail_errno(error, "cannot write the records")
           : ferror(stdout)                 ? SANDPOOL_E_CANCELLED
                                            : 0;
}

static int by_value(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) - (*(const double *)left < *(const double *)right);
}

static void add_durations(struct audit_view *view)
{
    static const struct {
        const char *name;
        size_t percent;
    } points[] = {{"p50", 50}, {"p99", 99}, {"max", 100}};
    size_t count = BUFFER_COUNT(&view->durations, double);
    json_object *durations = count ? need_member(view->tallies, "duration_ms", json_object_new_object) : NULL;
    if (!durations)
        return;
    qsort(view->durations.data, count, sizeof(double), by_value);
    for (size_t i = 0; i < COUNT(points); i++) {
        double value = BUFFER_ITEMS(&view->durations, double)[(count * points[i].percent + 99) / 100 - 1];
        char text[32];
        snprintf(text, sizeof text, "%.3f", value);
        json_object_object_add(durations, points[i].name, json_object_new_double_s(value, text));
    }
}

void audit_view_finish(struct audit_view *view)
{
    if (view->shown == 0 && !view->json)
        console_say("no record matches");
    if (view->shown == 0 && view->json && view->summary)
        puts("{}");
    if (!view->tallies)
        return;
    add_durations(view);
    if (view->json) {
        remote_print_json(view->tallies);
        return;
    }
    json_object_object_foreach (view->tallies, group, counts) {
        json_object_object_foreach (counts, name, count) {
            print_cell(12, group);
            print_cell(24, name);
            print_cell(0, json_object_get_string(count));
        }
    }
}

void audit_view_free(struct audit_view *view)
{
    json_object_put(view->tallies);
    buffer_free(&view->durations);
}
