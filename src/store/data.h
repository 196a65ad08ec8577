/* The checkpoints in a store, and how much of it each tenant's take. */
#pragma once

#include "store/store.h"

/* A checkpoint as a local file, which any number of threads may read. Start with {.fd = -1}. */
struct spool {
    int fd;
    struct stored_checkpoint facts; /* with no name until it is in the store */
    const char *folder;
};

void spool_free(struct spool *spool);

/* Opens an empty one, and gives what fills it. */
int spool_open(struct store *store, struct spool *spool, struct byte_sink *sink, sandpool_error **error);

/* One pass over a spool. Start with a zeroed one, which must not move. */
struct spool_pass {
    struct checkpoint_reader *reader;
    const struct spool *spool;
    off_t offset;
    char *piece;
};

/* `most` is as for checkpoint_open. It may be called again, to start over. */
int spool_begin_pass(struct store *store, const struct spool *spool, uint64_t most, struct spool_pass *pass,
                     sandpool_error **error);
void spool_pass_free(struct spool_pass *pass);

/* Fetches the manifest's checkpoint with this index. One that is missing counts as damaged. */
int store_fetch(struct store *store, const struct manifest *manifest, size_t index, struct spool *spool,
                sandpool_error **error);

/* Stores a checkpoint for the manifest, where it counts once the manifest has been written with `stored` in it.
 * `quota` is the tenant's, or 0 for none. */
int store_add(struct store *store, const struct manifest *manifest, const struct spool *spool, int64_t quota,
              struct stored_checkpoint *stored, sandpool_error **error);

/* Fails if the tenant has no room for even the smallest. */
int store_check_quota(struct store *store, const struct tenant_name *tenant, int64_t quota, sandpool_error **error);

/* For one that the manifest does not name, or no longer does. It may be none. */
void store_drop(struct store *store, const struct manifest *manifest, const struct stored_checkpoint *checkpoint);

struct collected {
    int64_t sessions, files, bytes;
};

/* Deletes the sessions that have expired, and what a crash has left. `expired` hears of each such session first, and
 * gives 1 to keep it. It ends early once `is_stopping` is set. */
int store_collect(struct store *store, int64_t retention_ms, const atomic_bool *is_stopping, manifest_fn *expired,
                  void *context, struct collected *collected, sandpool_error **error);
