/* Who may call a sandbox's own routes. Each of these four is a dialect's `admit`. */
#pragma once

#include "http/call.h"

#include <limits.h>

#define E2B_TRAFFIC_HEADER "E2B-Traffic-Access-Token"

route_fn e2b_admit_access;  /* by the access token */
route_fn e2b_admit_traffic; /* by the traffic token */
route_fn e2b_admit_either;
route_fn e2b_admit_signature; /* by a URL's signature, or else by the access token */

/* What a route needs to know of its sandbox. */
struct visit {
    struct caller caller;
    char home[PATH_MAX];
    int64_t longest_cell_ms, longest_process_ms;
    bool has_ports_by_host;
    bool is_asleep; /* it is paused, and no request wakes it */
};

/* Refuses a request that is made as any user but the sandbox's own. */
int visit_begin(struct call *call, struct visit *visit, sandpool_error **error);

/* Appends the absolute path, with no "." or "..". A relative one, and "~", start at the user's home. */
int visit_resolve(const struct visit *visit, const char *given, struct buffer *path, sandpool_error **error);

/* The same for a member of a message. One that is left out is the home. */
int visit_read_path(const struct visit *visit, json_object *message, const char *key, struct buffer *path,
                    sandpool_error **error);
