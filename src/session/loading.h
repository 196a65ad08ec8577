/* Filling a session that is not open yet from a checkpoint. */
#pragma once

#include "session/table.h"
#include "store/data.h"

/* A checkpoint that new sessions start from. Start with {.spool.fd = -1}. */
struct seed {
    struct spool spool;
    struct buffer facts; /* JSON, with the portable members of facts.h */
};

void seed_free(struct seed *seed);

/* The most that a checkpoint of this profile holds, once it is decompressed. */
uint64_t profile_most_checkpoint_bytes(const struct profile *profile);

/* Replaces all that its sandbox has, and adds what did not come back to its report. Loading variables runs code, so the
 * audit log has it first. It fails with SANDPOOL_E_INVALID where the checkpoint is at fault. */
int session_load(const struct caller *caller, struct session *session, const struct spool *spool,
                 sandpool_error **error);
