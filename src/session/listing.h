/* Describing sessions, which wakes none. The owner and an admin see anyone's. */
#pragma once

#include "session/caller.h"

struct session;

int session_describe(const struct caller *caller, struct json_writer *json, sandpool_error **error);

/* The member "sessions", with those that have a sandbox here. */
void sessions_describe_live(const struct caller *caller, struct json_writer *json);

/* The same with all, a page at a time, and the member "next" if there may be more. `after` is that, or "". */
int sessions_describe(const struct caller *caller, const char *after, uint64_t limit, struct json_writer *json,
                      sandpool_error **error);

/* For this folder: those that are not durable, unless `after` is given, and then the rest by id. `tell` runs under the
 * table's lock, and gives true to hear of no more. */
typedef bool session_fn(void *context, const struct session *session);
int sessions_visit(const struct caller *caller, bool oversees, const char *after, session_fn *tell, void *context,
                   sandpool_error **error);
