/* New sessions from what another holds: snapshots, forks, and sessions that are exported and imported. None of this
 * changes the original, or wakes it. Each but the listing leaves an audit record. */
#pragma once

#include "base/bytes.h"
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

/* The rest but the last add what the original was opened with to the options. Its profile cannot be changed, but by an
 * import. They give as session_open does. */
int session_open_from(const struct caller *caller, const char *snapshot, struct session_options options, struct id *id,
                      sandpool_error **error);

enum { MOST_FORKS = 100 };

struct fork {
    struct id id;
    sandpool_error *failure; /* for the caller to free; NULL if it opened */
};

/* Opens them side by side. They are durable if the original is, and keyed as it is. */
int session_fork(const struct caller *caller, struct session_options options, struct fork *forks, size_t count,
                 sandpool_error **error);

/* The same, but if one fails, it closes the others. */
int session_fork_all(const struct caller *caller, struct id *ids, size_t count, sandpool_error **error);

/* It is durable. */
int session_import(const struct caller *caller, struct session_options options, struct byte_source source,
                   struct id *id, sandpool_error **error);

/* As a checkpoint that is not encrypted. */
int session_export(const struct caller *caller, struct byte_sink sink, sandpool_error **error);
