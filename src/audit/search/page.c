#include "audit/search/page.h"

#include "audit/reader.h"
#include "audit/search/join.h"
#include "base/clock.h"
#include "base/text.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    PATIENCE_MS = 1000,
    LARGE_PAGE = 4 << 20,
    DISORDER_S = 60, /* a record gets its time before it waits for the log's lock, so a later line may be older */
    OPENING_BYTES = 128,
};

/* The line that one log would give next. */
struct candidate {
    struct trail_place before;
    struct trail_line line;
    struct timestamp time;
    bool is_loaded, has_ended;
};

struct search {
    struct trail *logs;
    size_t count;
    const struct page_order *order;
    struct timestamp too_old, too_new; /* no wanted record lies beyond these; empty for no bound */
    struct candidate *candidates;
    struct page *page;
    size_t page_bytes;
};

/* What follows `opening` near the start of the line, up to the next quote. Parsing is far slower, and a record's first
 * members are part of the format. */
static struct timestamp peek(struct trail_line line, const char *opening)
{
    struct timestamp value = {""};
    char start[OPENING_BYTES + 1] = "";
    memcpy(start, line.bytes, MIN(line.size, OPENING_BYTES));
    const char *found = strstr(start, opening);
    if (found)
        memcpy(value.text, found + strlen(opening), MIN(strcspn(found + strlen(opening), "\""), sizeof value.text - 1));
    return value;
}

static struct timestamp time_of(struct trail_line line)
{
    return peek(line, "\"time\":\"");
}

static struct timestamp shifted(const char *time, int64_t seconds)
{
    int64_t milliseconds = 0;
    return parse_time(time, &milliseconds) ? timestamp_ms(milliseconds + seconds * 1000) : (struct timestamp){""};
}

static bool is_before(const char *time, const char *bound)
{
    return *time && *bound && strcmp(time, bound) < 0;
}

static void write_cursor(const struct search *search, struct buffer *cursor)
{
    for (size_t i = 0; i < search->count; i++) {
        const struct candidate *candidate = &search->candidates[i];
        struct trail_place place = candidate->is_loaded ? candidate->before : search->logs[i].place;
        buffer_printf(cursor, "%s%" PRIx64 ".%" PRIx64, i ? "_" : "", place.mark, place.offset);
    }
}

static int go_to_cursor(struct search *search, const char *cursor, sandpool_error **error)
{
    size_t count = 0;
    for (char *rest = (char *)cursor;; rest++) {
        struct trail_place place = {strtoull(rest, &rest, 16), 0};
        bool is_whole = *rest == '.';
        place.offset = is_whole ? strtoull(rest + 1, &rest, 16) : 0;
        if (!is_whole || (*rest && *rest != '_'))
            return fail(error, SANDPOOL_E_INVALID, "'%.60s' is not a cursor that this route gave", cursor);
        TRY(count < search->count ? trail_go_to(&search->logs[count], place, error) : 0);
        count++;
        if (!*rest)
            break;
    }
    return count == search->count ? 0
                                  : fail_named(error, SANDPOOL_E_GONE, "cursor_expired",
                                               "the cursor is for another tenant, or for logs that the config no "
                                               "longer has; search again without it");
}

/* From the end, since a search is mostly for recent records. If that takes too long, the pages begin at the start. */
static int go_back_to(struct trail *log, const char *time, int64_t deadline, sandpool_error **error)
{
    struct trail_line line;
    int stepped = 0;
    TRY(trail_go_to_end(log, error));
    while ((stepped = trail_step(log, TO_OLDER, &line, error)) > 0 && !is_before(time_of(line).text, time))
        if (clock_now() >= deadline)
            return trail_go_to(log, (struct trail_place){0}, error);
    return stepped;
}

static int go_to_beginning(struct search *search, sandpool_error **error)
{
    if (search->order->cursor)
        return go_to_cursor(search, search->order->cursor, error);
    int64_t deadline = clock_after_ms(PATIENCE_MS);
    for (size_t i = 0; i < search->count; i++)
        TRY(search->order->way == TO_OLDER ? trail_go_to_end(&search->logs[i], error)
            : *search->too_old.text        ? go_back_to(&search->logs[i], search->too_old.text, deadline, error)
                                           : trail_go_to(&search->logs[i], (struct trail_place){0}, error));
    return 0;
}

static int load_candidate(struct search *search, size_t log, sandpool_error **error)
{
    struct candidate *candidate = &search->candidates[log];
    enum trail_way way = search->order->way;
    if (candidate->is_loaded || candidate->has_ended)
        return 0;
    candidate->before = search->logs[log].place;
    int stepped = trail_step(&search->logs[log], way, &candidate->line, error);
    TRY(stepped);
    candidate->is_loaded = stepped;
    candidate->time = stepped ? time_of(candidate->line) : (struct timestamp){""};
    candidate->has_ended = !stepped || (way == TO_OLDER ? is_before(candidate->time.text, search->too_old.text)
                                                        : is_before(search->too_new.text, candidate->time.text));
    return 0;
}

/* Sets `chosen` to the log whose line comes next, or to `count` when all have ended. */
static int choose(struct search *search, size_t *chosen, sandpool_error **error)
{
    *chosen = search->count;
    for (size_t i = 0; i < search->count; i++) {
        TRY(load_candidate(search, i, error));
        if (search->candidates[i].has_ended)
            continue;
        int order = *chosen < i ? strcmp(search->candidates[i].time.text, search->candidates[*chosen].time.text) : 0;
        if (*chosen == search->count || (search->order->way == TO_OLDER ? order >= 0 : order < 0))
            *chosen = i;
    }
    return 0;
}

static bool has_run(const struct page *page, const char *id)
{
    for (size_t i = 0; i < BUFFER_COUNT(&page->entries, struct page_entry); i++) {
        json_object *record = BUFFER_ITEMS(&page->entries, struct page_entry)[i].record;
        if (text_equal(json_member_text(record, "id"), id) && text_equal(json_member_text(record, "event"), "run"))
            return true;
    }
    return false;
}

/* A start that has no end yet is all there is to show to one who asks for that run. */
static bool hides_start(const struct search *search, json_object *record)
{
    const struct page_order *order = search->order;
    return order->joins && text_equal(json_member_text(record, "event"), "start") && !order->filter->wanted[BY_EVENT] &&
           (!order->filter->wanted[BY_ID] || order->way == TO_NEWER ||
            has_run(search->page, json_member_text(record, "id")));
}

static int consider(struct search *search, size_t log, sandpool_error **error)
{
    struct candidate *candidate = &search->candidates[log];
    const struct audit_filter *filter = search->order->filter;
    candidate->is_loaded = false;
    if (is_before(candidate->time.text, filter->since.text) || is_before(filter->until.text, candidate->time.text))
        return 0;
    AUTO(buffer_free) struct buffer text = {0};
    buffer_append(&text, candidate->line.bytes, candidate->line.size);
    AUTO(json_object_put_p) json_object *record = log_parse_line(&text);
    if (text.failed)
        return fail_memory(error);
    search->page->damaged += !record && text.size > 0;
    if (!record || !audit_filter_wants(filter, record) || hides_start(search, record))
        return 0;
    buffer_append(&search->page->entries, &(struct page_entry){record, log, search->logs[log].place},
                  sizeof(struct page_entry));
    if (search->page->entries.failed)
        return fail_memory(error);
    search->page_bytes += text.size;
    for (size_t i = 0; search->order->joins && json_member_item(record, "blocks", i); i++)
        search->page_bytes += (size_t)json_member_integer(json_member_item(record, "blocks", i), "length", 0);
    record = NULL;
    return 0;
}

/* Gives how many of the `waiting` records are left. */
static size_t offer_start(struct trail_line line, json_object **waiting, size_t count)
{
    struct timestamp id = peek(line, "\"event\":\"start\",\"id\":\"");
    for (size_t i = 0; *id.text && i < count; i++) {
        if (!text_equal(json_member_text(waiting[i], "id"), id.text))
            continue;
        AUTO(buffer_free) struct buffer text = {0};
        buffer_append(&text, line.bytes, line.size);
        AUTO(json_object_put_p) json_object *start = log_parse_line(&text);
        if (start)
            audit_join(waiting[i], start);
        waiting[i] = waiting[count - 1];
        return count - 1;
    }
    return count;
}

/* One walk back from the page's newest run, as far as the earliest of them began. */
static int join_starts(struct search *search, size_t log, sandpool_error **error)
{
    const struct buffer *entries = &search->page->entries;
    AUTO(buffer_free) struct buffer waiting = {0};
    struct trail_place newest = {0};
    struct timestamp earliest = {""};
    for (size_t i = 0; i < BUFFER_COUNT(entries, struct page_entry); i++) {
        const struct page_entry *entry = &BUFFER_ITEMS(entries, struct page_entry)[i];
        if (entry->log != log || !audit_has_start(entry->record))
            continue;
        int64_t lasted_s = json_object_get_int(json_object_object_get(entry->record, "duration_ms")) / 1000;
        struct timestamp began = shifted(json_member_text(entry->record, "time"), -lasted_s - DISORDER_S);
        earliest = waiting.size == 0 || is_before(began.text, earliest.text) ? began : earliest;
        newest = waiting.size == 0 || search->order->way == TO_NEWER ? entry->place : newest;
        buffer_append(&waiting, (const void *)&entry->record, sizeof(json_object *));
    }
    if (waiting.failed)
        return fail_memory(error);
    size_t left = BUFFER_COUNT(&waiting, json_object *);
    TRY(left ? trail_go_to(&search->logs[log], newest, error) : 0);
    struct trail_line line;
    int stepped = 0;
    while (left > 0 && (stepped = trail_step(&search->logs[log], TO_OLDER, &line, error)) > 0 &&
           !is_before(time_of(line).text, earliest.text))
        left = offer_start(line, BUFFER_ITEMS(&waiting, json_object *), left);
    return stepped;
}

int page_read(struct trail *logs, size_t count, const struct page_order *order, struct page *page,
              sandpool_error **error)
{
    AUTO(free_p) struct candidate *candidates = calloc(count, sizeof *candidates);
    struct search search = {logs,
                            count,
                            order,
                            shifted(order->filter->since.text, -DISORDER_S),
                            shifted(order->filter->until.text, DISORDER_S),
                            candidates,
                            .page = page};
    if (!candidates)
        return fail_memory(error);
    TRY(go_to_beginning(&search, error));
    if (order->way == TO_OLDER)
        write_cursor(&search, &page->latest);
    size_t log = count;
    for (int64_t deadline = clock_after_ms(PATIENCE_MS);;) {
        TRY(choose(&search, &log, error));
        if (log == count || BUFFER_COUNT(&page->entries, struct page_entry) >= order->limit)
            break;
        TRY(consider(&search, log, error));
        if (search.page_bytes >= LARGE_PAGE || clock_now() >= deadline)
            break;
    }
    if (log < count)
        write_cursor(&search, &page->next);
    if (order->way == TO_NEWER)
        write_cursor(&search, &page->latest);
    for (size_t i = 0; order->joins && i < count; i++)
        TRY(join_starts(&search, i, error));
    return page->next.failed || page->latest.failed ? fail_memory(error) : 0;
}

void page_free(struct page *page)
{
    for (size_t i = 0; i < BUFFER_COUNT(&page->entries, struct page_entry); i++)
        json_object_put(BUFFER_ITEMS(&page->entries, struct page_entry)[i].record);
    buffer_free(&page->entries);
    buffer_free(&page->next);
    buffer_free(&page->latest);
}
