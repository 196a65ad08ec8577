/* A manifest: the small object that says what a stored session or a snapshot is, who holds it, and which checkpoints
 * are its own. To replace it is the one step that makes a checkpoint count. */
#pragma once

#include "base/digest.h"
#include "base/id.h"
#include "store/checkpoint.h"
#include "store/shelf.h"

enum stored_kind { STORED_SESSION, STORED_SNAPSHOT, STORED_KINDS };

struct stored_checkpoint {
    char name[32]; /* empty for none */
    struct mark mark;
    int64_t made_ms; /* since 1970, as all times here */
    int64_t size;
    uint64_t fingerprint; /* of its files */
};

struct holder_name {
    char text[256];
};

/* Start with a zeroed one. */
struct manifest {
    enum stored_kind kind;
    struct id id;
    struct tenant_name tenant;
    struct digest name;        /* see store_name; empty for none */
    struct holder_name holder; /* empty while it is parked */
    struct id claim;           /* new at each wake, so that a holder knows its own writes */
    struct holder_name writer;
    int64_t written_ms;
    int64_t retention_ms;                    /* the writer's store.retention */
    int64_t ends_ms;                         /* while nobody holds it, if that is before store.retention; 0 for none */
    struct stored_checkpoint checkpoints[2]; /* the newer first */
    struct buffer facts;                     /* a JSON object, which is the session layer's own */
    struct version version;
};

void manifest_free(struct manifest *manifest);

/* `key` is where it is kept, and an encrypted one opens under no other. */
int manifest_encode(const struct manifest *manifest, const char *key, const struct store_keys *keys,
                    struct buffer *bytes, sandpool_error **error);

/* Fills in all but the kind, the id and the version. */
int manifest_decode(const struct buffer *bytes, const char *key, const struct store_keys *keys,
                    struct manifest *manifest, sandpool_error **error);
