/* Folders that every run needs, kept open. A look-up from the root asks the image's file system each time, and under
 * fuse-overlayfs, as rootless engines have it, that is a round trip to another process. */
#pragma once

#include <dirent.h>

/* A lasting O_PATH descriptor, which the caller must not close, or -1 with errno set. `path` must last too, and name a
 * folder that the code cannot replace, such as a mount point. */
int mount_fd(const char *path);

/* As opendir, for a path from such a folder. */
DIR *mount_list(const char *mount, const char *path);
