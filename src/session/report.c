#include "session/report.h"

#include "base/text.h"
#include "base/units.h"

#include <inttypes.h>

enum { MOST_LIST_BYTES = 8 << 10, LONGEST_NAME = 100, MOST_IN_HINT = 20 };

#define EACH_NAME(name, list) \
    const char *name = buffer_text(list); \
    name < buffer_text(list) + (list)->size; \
    name += strlen(name) + 1

void report_free(struct wake_report *report)
{
    buffer_free(&report->warning);
    buffer_free(&report->variables);
    buffer_free(&report->contexts);
    *report = (struct wake_report){0};
}

static void add_name(struct buffer *list, const char *name)
{
    for (EACH_NAME(each, list))
        if (strncmp(each, name, LONGEST_NAME) == 0)
            return;
    if (*name && list->size < MOST_LIST_BYTES)
        buffer_printf(list, "%.*s%c", LONGEST_NAME, name, 0);
}

void report_add_names(struct buffer *list, const struct buffer *names)
{
    for (EACH_NAME(name, names))
        if (list->size < MOST_LIST_BYTES && name - names->data < 2 * MOST_LIST_BYTES)
            add_name(list, name);
}

bool report_has_losses(const struct wake_report *report)
{
    return report->is_recovered || report->variables.size || report->contexts.size || report->processes ||
           report->files;
}

static void put_names(struct json_writer *json, const char *key, const struct buffer *list)
{
    json_open(json, key, '[');
    for (EACH_NAME(name, list))
        json_put_text(json, NULL, name);
    json_close(json, ']');
}

void report_put(struct json_writer *json, const void *context)
{
    const struct wake_report *report = context;
    json_put_thousandths(json, "checkpoint_age_s", (uint64_t)report->age_ms);
    json_put_bool(json, "recovered", report->is_recovered);
    json_put_text(json, "warning", report->warning.size ? report->warning.data : NULL);
    put_names(json, "lost_variables", &report->variables);
    put_names(json, "lost_contexts", &report->contexts);
    json_put_integer(json, "lost_processes", report->processes);
    json_put_integer(json, "lost_files", report->files);
}

static void read_names(json_object *object, const char *key, struct buffer *list)
{
    json_object *item = NULL;
    for (size_t i = 0; (item = json_member_item(object, key, i)); i++)
        add_name(list, json_object_get_string(item));
}

void report_read(json_object *object, struct wake_report *report)
{
    report->is_recovered = json_member_flag(object, "recovered");
    buffer_append_text(&report->warning, json_member_text(object, "warning"));
    read_names(object, "lost_variables", &report->variables);
    read_names(object, "lost_contexts", &report->contexts);
    report->processes = json_member_integer(object, "lost_processes", 0) & INT32_MAX;
    report->files = json_member_integer(object, "lost_files", 0) & INT32_MAX;
}

static void explain_names(struct buffer *hint, const char *before, const struct buffer *list)
{
    size_t count = 0;
    for (EACH_NAME(name, list))
        if (count++ < MOST_IN_HINT)
            buffer_printf(hint, "%s%s", count == 1 ? before : ", ", name);
    if (count > 0)
        buffer_append_text(hint, count > MOST_IN_HINT ? " and more." : ".");
}

void report_explain(const struct wake_report *report, struct buffer *hint)
{
    if (!report_has_losses(report))
        return;
    if (report->is_recovered)
        buffer_printf(hint, "The session woke from a checkpoint that is %s old, and any later changes are lost.",
                      show_duration((report->age_ms / 1000 + 1) * 1000).text);
    else
        buffer_append_text(hint, "The session woke in a new sandbox.");
    if (report->warning.size)
        buffer_append_text(hint, " A later checkpoint could not be used.");
    explain_names(hint, " These variables could not be kept, so make them again: ", &report->variables);
    explain_names(hint, " These interpreters start anew, with no variables: ", &report->contexts);
    if (report->processes)
        buffer_printf(hint, " Its processes have ended (%" PRId64 "); start again those that you need.",
                      report->processes);
    if (report->files)
        buffer_printf(hint, " Files that lay too deep were left out (%" PRId64 ").", report->files);
}
