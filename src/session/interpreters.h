/* How a session that has been found keeps track of its contexts. */
#pragma once

#include "session/table.h"

enum { DEFAULT_CONTEXTS = 4 };

/* The one that a stateful run uses, as it is before its first cell. */
struct context context_of_python(const sandpool_config *config);

/* Gives a copy. `id` may be a language's name or alias, for its default context. */
int context_find(struct session *session, const char *id, struct context *context, sandpool_error **error);

/* Takes back what a run has learnt, unless the context was restarted or removed meanwhile. */
void context_update(struct session *session, const struct context *context);

/* For a session whose processes have all been ended. */
void contexts_forget_interpreters(struct session *session);

/* The rest is under the table's lock, or for a session that is not open yet. */

/* As that language's default context is before its first cell. */
int context_of_language(struct session *session, const char *name, struct context *context, sandpool_error **error);
int context_locate(struct session *session, const char *id, struct context **found, sandpool_error **error);
void context_start_afresh(struct session *session, struct context *context);

/* Differs after any cell, and after a context has been made, restarted or removed. */
uint64_t contexts_mark(const struct contexts *contexts);

/* The member "contexts" of a checkpoint's facts, and one of its items given a place again. That is untrusted. */
void contexts_put(struct json_writer *json, const struct contexts *contexts);
int context_read(struct session *session, json_object *object, struct context **read, sandpool_error **error);
