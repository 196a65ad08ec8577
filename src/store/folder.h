/* A shelf on a local disk. Several processes may share it. */
#pragma once

#include "store/shelf.h"

/* It does no I/O, and gives NULL without memory. The path must outlive it. */
struct shelf *folder_new(const char *path);

/* Gives an owner-only file with no name, of which a crash leaves nothing. It makes the folder. */
int open_spool(const char *folder, sandpool_error **error);

/* For errno. */
int fail_folder(const char *action, const char *folder, sandpool_error **error);
