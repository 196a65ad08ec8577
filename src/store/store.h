/* The store: durable sessions and snapshots, which several daemons may share. Any thread may call any of this, and all
 * but the first function may block on a disk or a network.
 *
 * A session has one holder at a time. Each write of its manifest names the version that it replaces, so of two daemons
 * that both believe they hold it, only one can publish. */
#pragma once

#include "store/manifest.h"

#include <pthread.h>

struct store {
    const sandpool_config *config; /* held; the one that the pool began with */
    struct buffer folder;
    struct shelf *shelf;
    struct holder_name self;

    pthread_mutex_t joining; /* guards the next five, and is held while they are written to the shelf */
    pthread_cond_t closing;
    atomic_bool has_joined;
    bool is_closing, has_heart;
    pthread_t heart;
    struct buffer announcement;

    atomic_bool has_met_wrong_key; /* a listing has passed something over; whoever reports that clears it */

    pthread_mutex_t counting;
    struct buffer tallies; /* see data.c */
};

int store_new(const sandpool_config *config, const char *self, struct store **store, sandpool_error **error);
void store_free(struct store *store); /* accepts NULL */

/* They are read each time, so that a new key needs no restart. */
int store_keys(struct store *store, struct store_keys *keys, sandpool_error **error);

/* Before this daemon first names itself as a holder. Later calls do nothing. */
int store_join(struct store *store, sandpool_error **error);

/* Gives 1 if another daemon, which is alive, holds it. */
int store_is_held_elsewhere(struct store *store, const struct manifest *manifest, sandpool_error **error);

/* Tells the other daemons a JSON object, and then hears each living one's. */
typedef void announcement_fn(void *context, const char *text);
int store_announce(struct store *store, void (*compose)(void *context, struct buffer *text), announcement_fn *hear,
                   void *context, sandpool_error **error);

/* What a tenant's name for a session or a snapshot is kept under. Each `space` has names of its own. */
struct digest store_name(const struct tenant_name *tenant, const char *space, const char *name);

/* These give 1, or 0 if there is none. */
int store_read(struct store *store, enum stored_kind kind, const char *id, struct manifest *manifest,
               sandpool_error **error);
int store_read_named(struct store *store, enum stored_kind kind, const struct digest *name, struct manifest *manifest,
                     sandpool_error **error);

/* These give 1, or 0 if another has written it since it was read. The second also deletes its checkpoints. */
int store_write(struct store *store, struct manifest *manifest, sandpool_error **error);
int store_delete(struct store *store, const struct manifest *manifest, sandpool_error **error);

/* For a manifest that has been written. Gives 0 if its name is another's and not `takes_over`, and otherwise 1. */
int store_bind_name(struct store *store, const struct manifest *manifest, bool takes_over, sandpool_error **error);

/* In the order of their ids, after `after`, which may be "". Gives as shelf_list_fn does. Those that cannot be opened
 * are passed over. */
typedef int manifest_fn(void *context, const struct manifest *manifest, sandpool_error **error);
int store_list(struct store *store, enum stored_kind kind, const char *after, manifest_fn *tell, void *context,
               sandpool_error **error);

/* When it will be deleted if nobody holds it, or 0 for never. Where another pool has written it, the longer retention
 * counts, since any script of the same user may open this store with the default config. */
int64_t store_expiry(const struct store *store, const struct manifest *manifest, int64_t retention_ms);

/* For this folder. */
struct object_key {
    char text[320];
};

#define NAMES "names/"
#define DATA "data/"

struct object_key tenant_prefix(const struct tenant_name *tenant);
struct object_key checkpoint_key(const struct manifest *manifest, const char *name);
