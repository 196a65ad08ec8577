/* A session's contexts. A context is a lasting interpreter of one language, with a folder of its own. */
#pragma once

#include "session/caller.h"
#include "session/interpreters.h"

/* `folder` may be NULL. It is made, and the interpreter started, with the first cell. */
int context_create(const struct caller *caller, const char *language, const char *folder, struct json_writer *json,
                   sandpool_error **error);

/* The items of a list. A default context is among them once it has been used, and Python's always. */
int contexts_describe(const struct caller *caller, struct json_writer *json, sandpool_error **error);

/* Appends the language of its cells. */
int context_language(const struct caller *caller, const char *id, struct buffer *name, sandpool_error **error);

/* Both end its interpreter at once, also in the middle of a cell. */
int context_restart(const struct caller *caller, const char *id, sandpool_error **error);
int context_remove(const struct caller *caller, const char *id, sandpool_error **error);
