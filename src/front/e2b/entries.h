/* A file's entry, as E2B describes one. */
#pragma once

#include "session/caller.h"

#include <sandpool/session.h>

/* For an absolute path. A link has the type and the mode of what it leads to. */
void e2b_put_entry(const struct caller *caller, const char *path, const sandpool_entry *entry, const char *key,
                   struct json_writer *json);

/* The same, for what is at that path now. */
int e2b_describe(const struct caller *caller, const char *path, const char *key, struct json_writer *json,
                 sandpool_error **error);

/* The member "metadata", from lines of NAME:value, unless there are none. */
void e2b_put_metadata(const char *lines, struct json_writer *json);
