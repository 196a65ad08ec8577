#include "front/api/audit.h"

#include "audit/search/shelf.h"
#include "base/text.h"
#include "base/units.h"
#include "front/api/events.h"
#include "http/answer.h"

#include <poll.h>
#include <strings.h>

enum { USUAL_LIMIT = 100, HIGHEST_LIMIT = 1000, FOLLOW_MS = 250 };

struct query {
    struct audit_filter filter;
    struct page_order order;
    const struct tenant *tenant; /* whose log is searched; NULL for all */
};

static const char *parameter_or_null(const struct call *call, const char *name)
{
    return *call_parameter(call, name) ? call_parameter(call, name) : NULL;
}

/* A filter that was passed over would give records that the caller takes for matches. */
static int check_parameters(const struct call *call, sandpool_error **error)
{
    static const char *const others[] = {"since", "until", "limit", "before", "after", "join"};
    const char *name = NULL;
    const char *value = NULL;
    for (size_t place = 0; exchange_next_parameter(call->exchange, &place, &name, &value);) {
        AUTO(buffer_free) struct buffer names = {0};
        bool is_known = false;
        if (!*name && !*value)
            continue;
        for (size_t i = 0; i < AUDIT_KEYS + COUNT(others); i++) {
            const char *known = i < AUDIT_KEYS ? audit_key_name((enum audit_key)i) : others[i - AUDIT_KEYS];
            is_known |= strcasecmp(name, known) == 0;
            buffer_append_listed(&names, known);
        }
        if (!is_known)
            return fail(error, SANDPOOL_E_INVALID, "'%.40s' in the query is not one of %s", name, buffer_text(&names));
        const char *later = NULL;
        for (size_t rest = place; exchange_next_parameter(call->exchange, &rest, &later, &value);)
            if (strcasecmp(name, later) == 0)
                return fail(error, SANDPOOL_E_INVALID, "'%s' is in the query more than once", name);
    }
    return 0;
}

static int read_time(const struct call *call, const char *name, struct timestamp *stamp, sandpool_error **error)
{
    const char *text = call_parameter(call, name);
    const char *space = strrchr(text, ' ');
    /* A space after the time of day was the sign of an offset. */
    if (space && memchr(text, ':', (size_t)(space - text)) && space[1] >= '0' && space[1] <= '9')
        return fail(error, SANDPOOL_E_INVALID, "%s: '%.80s' has a space before its offset; in a query, write + as %%2B",
                    name, text);
    return audit_parse_time(name, text, stamp, error);
}

static int read_filter(const struct call *call, struct query *query, sandpool_error **error)
{
    struct audit_filter *filter = &query->filter;
    for (enum audit_key key = 0; key < AUDIT_KEYS; key++)
        filter->wanted[key] = parameter_or_null(call, audit_key_name(key));
    TRY(audit_filter_check(filter, error));
    TRY(read_time(call, "since", &filter->since, error));
    TRY(read_time(call, "until", &filter->until, error));
    const char *named = filter->wanted[BY_TENANT];
    if (!call->tenant || call->tenant->admin) {
        query->tenant = named ? config_tenant(call->config, named) : NULL;
        return 0;
    }
    query->tenant = call->tenant;
    filter->reader = call->tenant->name;
    return named && strcasecmp(named, filter->reader) != 0
               ? fail(error, SANDPOOL_E_DENIED, "tenant '%s' can read only its own records", filter->reader)
               : 0;
}

static int read_query(const struct call *call, struct query *query, sandpool_error **error)
{
    const char *before = parameter_or_null(call, "before");
    const char *after = parameter_or_null(call, "after");
    uint64_t limit = USUAL_LIMIT;
    bool joins = true;
    TRY(check_parameters(call, error));
    TRY(read_filter(call, query, error));
    TRY(call_flag_parameter(call, "join", &joins, error));
    if (call_number_parameter(call, "limit", &limit, NULL) < 0 || limit < 1 || limit > HIGHEST_LIMIT)
        return fail(error, SANDPOOL_E_INVALID, "'limit' in the query must be from 1 to %d", HIGHEST_LIMIT);
    if (before && (after || events_are_wanted(call)))
        return fail(error, SANDPOOL_E_INVALID, "'before' goes neither with 'after' nor with a stream");
    if (events_are_wanted(call) && *call_header(call, "Last-Event-ID"))
        after = call_header(call, "Last-Event-ID");
    query->order = (struct page_order){&query->filter, after ? TO_NEWER : TO_OLDER, before, limit, joins};
    if (after && !text_equal(after, "start"))
        query->order.cursor = after;
    return 0;
}

static int read_page(const struct call *call, const struct query *query, struct page *page, sandpool_error **error)
{
    return shelf_read_page(pool_audit(call->pool), call->config, query->tenant, &query->order, page, error);
}

static const char *text_of(const struct page *page, size_t index)
{
    const char *text = json_object_to_json_string_ext(BUFFER_ITEMS(&page->entries, struct page_entry)[index].record,
                                                      JSON_C_TO_STRING_NOSLASHESCAPE);
    return text ? text : "null";
}

static int answer_page(struct call *call, const struct query *query, sandpool_error **error)
{
    AUTO(page_free) struct page page = {0};
    AUTO(json_answer_free) struct json_answer document = {0};
    struct json_writer *json = &document.json;
    TRY(read_page(call, query, &page, error));
    TRY(answer_begin(&document, error));
    json_open(json, NULL, '{');
    json_open(json, "records", '[');
    for (size_t i = 0; i < BUFFER_COUNT(&page.entries, struct page_entry); i++)
        json_put_literal(json, NULL, text_of(&page, i));
    json_close(json, ']');
    json_put_text(json, "next", page.next.data);
    json_put_text(json, "latest", page.latest.data);
    json_put_integer(json, "damaged", (int64_t)page.damaged);
    json_put_text(json, "source", page.is_bounded ? "memory" : "file");
    if (page.is_bounded)
        json_put_format(json, "note",
                        "This daemon logs to stdout, and keeps only its own latest %s to %s of records for searching.",
                        show_size(RECENT_FILE_BYTES).text, show_size(2 * (int64_t)RECENT_FILE_BYTES).text);
    else
        json_put_text(json, "note", NULL);
    json_close(json, '}');
    return answer_end(call, MHD_HTTP_OK, &document, error);
}

/* A reload may have moved the logs. */
static bool config_has_changed(const struct call *call)
{
    AUTO(config_release_p) const sandpool_config *config = pool_hold_config(call->pool);
    return config != call->config;
}

/* By the newest config that was offered, whose reload may take long or fail. No reload changes the owner's rights. */
static bool keeps_its_rights(const struct call *call)
{
    return !call->tenant || pool_tenant_of_token(call->pool, call->config, call_bearer(call));
}

/* It looks again and again, since other processes write to the same files. */
static int follow(struct call *call, struct query *query, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer cursor = {0};
    struct caller caller;
    TRY(call_waiting_caller(call, &caller, error));
    if (query->order.way == TO_OLDER && *query->filter.since.text)
        query->order.way = TO_NEWER;
    for (bool goes_on = true; goes_on && !config_has_changed(call);) {
        AUTO(page_free) struct page page = {0};
        AUTO(buffer_free) struct buffer text = {0};
        struct query now = *query;
        /* With nowhere to start from, it starts at the end. */
        now.order.limit = now.order.way == TO_OLDER ? 0 : now.order.limit;
        TRY(read_page(call, &now, &page, error));
        /* After the reading, so that the page cannot hold a record from after the token was revoked. */
        if (!keeps_its_rights(call))
            break;
        for (size_t i = 0; i < BUFFER_COUNT(&page.entries, struct page_entry); i++)
            buffer_printf(&text, "event: record\ndata: %s\n\n", text_of(&page, i));
        if (text.size > 0 || !call->answered)
            buffer_printf(&text, "id: %s\n\n", buffer_text(&page.latest));
        TRY(call->answered ? 0 : events_begin_endless(call, error));
        buffer_free(&cursor);
        cursor = page.latest;
        page.latest = (struct buffer){0};
        query->order.way = TO_NEWER;
        query->order.cursor = cursor.data;
        goes_on = !text.failed &&
                  (!text.size || exchange_write(call->exchange, text.data, text.size, caller.cancel_fd)) &&
                  poll(&(struct pollfd){caller.cancel_fd, POLLIN, 0}, 1, page.next.size ? 0 : FOLLOW_MS) <= 0;
    }
    if (!call->answered)
        return fail(error, SANDPOOL_E_BUSY, "the config was reloaded meanwhile; try again");
    exchange_end_writing(call->exchange);
    return 0;
}

int api_serve_audit(struct call *call, sandpool_error **error)
{
    struct query query = {0};
    TRY(read_query(call, &query, error));
    return (events_are_wanted(call) ? follow(call, &query, error) : answer_page(call, &query, error));
}
