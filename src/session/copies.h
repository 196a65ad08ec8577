/* Forks, and sessions that are exported and imported. None of this changes the original, or wakes it, and each leaves
 * an audit record. A copy gets what the original was opened with, and only an import can change its profile. */
#pragma once

#include "base/bytes.h"
#include "session/caller.h"
#include "session/options.h"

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

/* It is durable. Gives as session_open does. */
int session_import(const struct caller *caller, struct session_options options, struct byte_source source,
                   struct id *id, sandpool_error **error);

/* As a checkpoint that is not encrypted. */
int session_export(const struct caller *caller, struct byte_sink sink, sandpool_error **error);
