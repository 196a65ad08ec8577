/* What the subcommands that only talk to a daemon share. */
#pragma once

#include "client/client.h"

enum { REMOTE_FLAGS = 2 };

/* POSTs {"profile": ...}, with a true member for each flag that is not NULL. */
int remote_post(const struct daemon *daemon, const char *route, const char *profile,
                const char *const flags[REMOTE_FLAGS], json_object **answer, sandpool_error **error);

void remote_print_json(json_object *answer);

/* A row for each object of `rows`, under headings that are its keys. `keys` ends with NULL. */
void remote_print_table(json_object *rows, const char *const *keys);
