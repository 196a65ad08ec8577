/* Stored copies of a session, from which others are opened. Making one neither changes the session nor wakes it.
 * Each change leaves an audit record. */
#pragma once

#include "session/caller.h"
#include "session/options.h"

struct snapshot_order {
    const char *name; /* NULL for none */
    bool only_files;
    bool replaces; /* one of that name, which is otherwise an error */
};

int snapshot_create(const struct caller *caller, struct snapshot_order order, struct id *id, sandpool_error **error);

/* A snapshot is named by its id or its name, and only its own tenant finds it. */
int snapshot_delete(const struct caller *caller, const char *snapshot, sandpool_error **error);

struct snapshot_facts {
    const char *id, *session, *profile;
    const char *name; /* NULL for none */
    int64_t made_ms, size;
};

/* By id, after `after`, which may be "". `tell` gives true to hear of no more. */
typedef bool snapshot_fn(void *context, const struct snapshot_facts *facts);
int snapshots_list(const struct caller *caller, const char *after, snapshot_fn *tell, void *context,
                   sandpool_error **error);

/* Gives 1 once it has told of that one, or 0 if there is none. */
int snapshot_describe(const struct caller *caller, const char *snapshot, snapshot_fn *tell, void *context,
                      sandpool_error **error);

/* Adds what the original was opened with to the options, whose profile cannot differ. Gives as session_open does. */
int session_open_from(const struct caller *caller, const char *snapshot, struct session_options options, struct id *id,
                      sandpool_error **error);
