/* Putting files in the workspace and HOME. Failures are -errno. */
#pragma once

#include "warden/settings.h"

#include <stdbool.h>

/* How the names of files start that are not whole yet. */
#define WORKSPACE_ARRIVING ".sandpool-arriving"

/* Enters the workspace, and seeds HOME. */
int workspace_open(const struct settings *settings);

/* Makes HOME as a copy of the image's skeleton. */
int workspace_seed_home(const struct settings *settings);

/* The workspace's root, with its owner's permissions given back if the code took them away. */
int workspace_fd(void);

/* Receives a block's source as `path` under `folder`, drawing on a reserve if the workspace is full: that block may be
 * the one to free it. */
int workspace_receive_source(int folder, const char *path);

/* Gives a little of the reserve up, or false if none is left. */
bool workspace_release_reserve(void);

/* Builds the reserve up again, as far as there is space. */
void workspace_refill_reserve(void);
