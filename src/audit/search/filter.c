#include "audit/search/filter.h"

#include "base/text.h"
#include "base/units.h"

#include <strings.h>
#include <time.h>

/* Each key looks at a member, or at `item_key` in each item of a list, or with "" at the items themselves. */
static const struct {
    const char *name, *member, *item_key;
    const char *choices;
} keys[AUDIT_KEYS] = {
    {"id", .member = "id"},
    {"event", "event",
     .choices = " start, run, check, upload, session, process, process_end, rotation, login_failed, serving, "
                "reloaded, reload_failed, connection, connection_end, doctor, continued, recovered,"},
    {"tenant", .member = "tenant"},
    {"agent", .member = "agent"},
    {"session", .member = "session"},
    {"profile", .member = "profile"},
    {"status", "status",
     .choices = " ok, not_ok, failed, timeout, error, rejected, no_code, cancelled, out_of_memory, compile_error,"},
    {"alert", "alerts", "", " rejected, policy_warning, nonzero_exit, slow, large_output, repeated_code,"},
    {"rule", "violations", .item_key = "rule"},
};

const char *audit_key_name(enum audit_key key)
{
    return keys[key].name;
}

const char *audit_key_member(enum audit_key key)
{
    return keys[key].member;
}

const char *audit_value(json_object *record, enum audit_key key, size_t index)
{
    if (!keys[key].item_key) {
        const char *value = json_member_text(record, keys[key].member);
        return index == 0 && *value ? value : NULL;
    }
    json_object *item = json_member_item(record, keys[key].member, index);
    return !item                 ? NULL
           : *keys[key].item_key ? json_member_text(item, keys[key].item_key)
                                 : json_object_get_string(item);
}

int audit_filter_check(const struct audit_filter *filter, sandpool_error **error)
{
    for (enum audit_key key = 0; key < AUDIT_KEYS; key++) {
        const char *choices = keys[key].choices;
        char wanted[64];
        if (!choices || !filter->wanted[key])
            continue;
        snprintf(wanted, sizeof wanted, " %.40s,", filter->wanted[key]);
        if (strchr(filter->wanted[key], ',') || !strcasestr(choices, wanted))
            return fail(error, SANDPOOL_E_INVALID, "%s: '%.80s' is not one of%.*s", keys[key].name, filter->wanted[key],
                        (int)strlen(choices) - 1, choices);
    }
    return 0;
}

int audit_parse_time(const char *name, const char *text, struct timestamp *stamp, sandpool_error **error)
{
    static const char *const forms[] = {"%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M", "%Y-%m-%d %H:%M",
                                        "%Y-%m-%d"};
    int64_t milliseconds = 0;
    if (!text || !*text)
        return 0;
    for (size_t i = 0; i < COUNT(forms); i++) {
        if (parse_time_as(forms[i], text, &milliseconds)) {
            *stamp = timestamp_ms(milliseconds);
            return 0;
        }
    }
    if (!text[strspn(text, "0123456789")] || !parse_duration(text, &milliseconds))
        return fail(error, SANDPOOL_E_INVALID,
                    "%s: '%.80s' is not a time ago, such as 2h, or a date, such as 2026-01-31 or 2026-01-31T08:00",
                    name, text);
    *stamp = timestamp_ms((time(NULL) - milliseconds / 1000) * 1000);
    return 0;
}

static bool has_value(json_object *record, enum audit_key key, const char *wanted)
{
    if (key == BY_STATUS && strcasecmp(wanted, "not_ok") == 0)
        return audit_value(record, key, 0) && !text_equal(audit_value(record, key, 0), "ok");
    size_t length = key == BY_ID || key == BY_SESSION ? strlen(wanted) : SIZE_MAX / 2;
    const char *value = NULL;
    for (size_t i = 0; (value = audit_value(record, key, i)); i++)
        if (strncasecmp(value, wanted, length) == 0)
            return true;
    return false;
}

bool audit_filter_wants(const struct audit_filter *filter, json_object *record)
{
    if (filter->reader && !text_equal(json_member_text(record, "tenant"), filter->reader))
        return false;
    for (enum audit_key key = 0; key < AUDIT_KEYS; key++)
        if (filter->wanted[key] && !has_value(record, key, filter->wanted[key]))
            return false;
    const char *time = json_member_text(record, "time");
    return strcmp(time, filter->since.text) >= 0 && (!*filter->until.text || strcmp(time, filter->until.text) < 0);
}
