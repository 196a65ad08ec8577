/* A daemon's claim on its state folder, and its socket. */
#pragma once

#include "base/id.h"
#include "config/config.h"

/* Locks the folder for as long as `lock` is open. `instance` is the same whenever this host uses this folder. */
int state_claim(const char *folder, int *lock, struct id *instance, sandpool_error **error);

/* A Unix socket is for its owner only, and replaces one that a dead daemon left. */
int listener_open(const char *address, int *listener, sandpool_error **error);
