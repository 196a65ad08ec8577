/* What the subcommands that only talk to a daemon share. */
#pragma once

#include "client/client.h"

enum { REMOTE_FLAGS = 2 };

/* POSTs {"profile": ...}, with a true member for each flag that is not NULL. */
int remote_post(const struct daemon *daemon, const char *route, const char *profile,
                const char *const flags[REMOTE_FLAGS], json_object **answer, sandpool_error **error);

/* From --cwd, which may be NULL, and each --env. A bare NAME passes on the value that it has here, if it has one. */
int remote_read_surroundings(const char *cwd, const struct buffer *variables, sandpool_request *request,
                             sandpool_error **error);

void remote_print_json(json_object *answer);

/* A call's `receive` that writes the bytes to stdout. console_finish follows. */
bool remote_print_piece(void *context, const char *bytes, size_t size);

/* A row for each object of `rows`, under headings that are its keys. `keys` ends with NULL. */
void remote_print_table(json_object *rows, const char *const *keys);

/* That table, or with `as_json` the rows whole. */
void remote_print_rows(json_object *rows, const char *const *keys, bool as_json);
