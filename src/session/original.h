/* What snapshots, forks and exports share: taking a seed from a session, and opening another from that. */
#pragma once

#include "session/loading.h"
#include "session/options.h"
#include "session/records.h"

/* For a pass over a checkpoint that no profile's limits apply to. */
#define ANY_CHECKPOINT_SIZE (UINT64_MAX / 2)

/* A seed, and the session that it was taken from. Start with {.seed.spool.fd = -1}. */
struct original {
    struct seed seed;
    struct session *session;
    bool is_durable;
};

/* From the caller's session, which stays as it is. */
int original_take(const struct caller *caller, bool only_files, struct original *original, sandpool_error **error);
void original_free(struct original *original);

/* As record_outcome, with the original's id and checkpoint in the record. */
int original_record(const struct caller *caller, struct session_record record, const struct original *original,
                    int result, sandpool_error **cause, sandpool_error **error);

/* Adds what the seed's session was opened with to the options, and gives as session_open does. */
int session_open_seeded(const struct caller *caller, const struct seed *seed, struct session_options options,
                        bool may_change_profile, struct id *id, sandpool_error **error);
