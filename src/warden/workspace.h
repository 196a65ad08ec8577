/* Putting files in the workspace and HOME. Failures are -errno. */
#pragma once

#include "warden/settings.h"

#include <stdbool.h>

/* Enters the workspace, and seeds HOME. */
int workspace_open(const struct settings *settings);

/* Makes HOME as a copy of the image's skeleton. */
int workspace_seed_home(const struct settings *settings);

/* The workspace's root, with its owner's permissions given back if the code took them away. */
int workspace_fd(void);

/* Receives a body from the host as a new file at `path`, which the host is not told of again until it changes. */
int workspace_receive_file(const char *path, bool executable);

/* Receives a block's source, drawing on a reserve if the workspace is full: that block may be the one to free it. */
int workspace_receive_source(const char *path);

/* Builds the reserve up again, as far as there is space. */
void workspace_refill_reserve(void);
