/* One page of a search through one log or several, whose cost does not depend on how long they are. */
#pragma once

#include "audit/search/filter.h"
#include "audit/search/trail.h"

/* A cursor names a place in each of the logs, and has to fit in a URL. */
enum { PAGE_MOST_LOGS = 256 };

struct page_order {
    const struct audit_filter *filter;
    enum trail_way way;
    const char *cursor; /* NULL for the end that `way` leads away from */
    size_t limit;
    bool joins; /* each `run` gets what its `start` has, and that is not listed */
};

/* Start with a zeroed one. */
struct page {
    struct buffer entries; /* of struct page_entry */
    struct buffer next;    /* the cursor that goes on the same way; empty once there is no more */
    struct buffer latest;  /* the cursor from which TO_NEWER gives what is later than this page */
    uint64_t damaged;      /* lines that were passed over */
    bool is_bounded;       /* one of the logs is only the daemon's latest records */
};

struct page_entry {
    json_object *record;
    size_t log;
    struct trail_place place; /* beside its line */
};

/* A page ends early once it has taken a second or is large, so it may be empty though there is more. */
int page_read(struct trail *logs, size_t count, const struct page_order *order, struct page *page,
              sandpool_error **error);
void page_free(struct page *page);
