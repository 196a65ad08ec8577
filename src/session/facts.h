/* A session as JSON, for the store. docs/checkpoints.md lists the members, which never change their meaning. */
#pragma once

#include "session/table.h"

/* Of a stored session's variables, and again of its labels. */
enum { MOST_PAIRS = 1000, MOST_PAIR_BYTES = 64 << 10 };

/* The members that a fork, a snapshot and an export carry too. */
void facts_put_portable(struct json_writer *json, const struct session *session);

/* Reads those, which are untrusted. The texts last as long as the object and the arena. */
int facts_read_portable(json_object *facts, struct arena *arena, struct session_options *options,
                        sandpool_error **error);

/* Under the table's lock: all of a manifest that follows from the session. `is_parked` says that its last checkpoint is
 * how it was left. */
int facts_fill_manifest(const struct session *session, bool is_parked, struct manifest *manifest,
                        sandpool_error **error);

/* Makes a shell, which takes a copy of the manifest. If the config has lost its profile, it describes itself by the
 * default one. */
int facts_make_shell(sandpool_pool *pool, const struct manifest *manifest, struct session **shell,
                     sandpool_error **error);

/* What the store keeps that name of a session under. */
struct digest facts_name(const struct tenant_name *tenant, const char *name, bool is_azure);

/* When a keyed session is to be deleted if nobody asks for it, or 0. */
int64_t keyed_expiry(const struct keyed_facts *facts);
