/* Paths and descriptors, for places where the other side chose the name. Failures are -errno. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { FILES_MAX_PATH = 2048, FILES_MAX_DEPTH = 128 };

/* Whether `path` is relative and short enough, and no part of it is empty, "." or "..". */
bool path_stays_inside(const char *path);

/* Whether `path` is `folder` or lies under it. Both are absolute and clean. */
bool path_is_under(const char *path, const char *folder);

/* Drops a leading `folder`/ or "./", and leaves any other path as it is. */
const char *path_inside(const char *path, const char *folder);

/* What follows the last slash. */
const char *path_leaf(const char *path);

/* Opens the folder that holds `path` beneath `root`, following no link. With `create`, makes missing folders. */
int open_parent(int root, const char *path, bool create);

/* Makes a folder and those above it, like mkdir -p. For trusted paths: it follows links. */
int make_folders(const char *path, unsigned mode);

int write_all(int fd, const void *bytes, size_t size);
