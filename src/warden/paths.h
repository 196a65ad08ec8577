/* Finding what a path names with no more power than a block has, while the code may be swapping its parts.
 *
 * The warden has the code's user, so only two things set it apart. It is under no Landlock, and so changes nothing
 * outside the writable mounts. And /proc/self leads to its own memory and descriptors, so it never enters a procfs.
 * That holds because each part is opened by itself, and links are read here and never followed by the kernel.
 * Failures are -errno. */
#pragma once

#include "base/buffer.h"
#include "warden/settings.h"

#include <limits.h>
#include <sys/stat.h>

enum path_flags {
    PATH_FOLLOW = 1 << 0,       /* a link at the end of an absolute path too */
    PATH_TO_CHANGE = 1 << 1,    /* it must lie in a writable mount */
    PATH_MAKE_FOLDERS = 1 << 2, /* those above it */
};

/* Start with {-1}. The name need not exist, and must be used with no link followed. */
struct place {
    int folder;
    char name[NAME_MAX + 1]; /* "." for the folder itself */
    struct buffer path;      /* absolute and with no link, as of the look-up; empty for the root */
    bool is_relative;
};

/* "" is the workspace. */
int place_find(const struct settings *settings, const char *path, unsigned flags, struct place *place);
void place_free(struct place *place);

/* Opens a regular file or a folder for reading, and nothing else. With a relative path, that works even if the code
 * took the permission away. */
int place_open(const struct place *place, struct stat *status);

/* The path from the workspace, or NULL for a place outside it. */
const char *place_in_workspace(const struct settings *settings, const struct place *place);

/* Opens the folder at `path`, to work in, and appends its absolute path. */
int path_open_folder(const struct settings *settings, const char *path, struct buffer *absolute);

/* The writable mount that holds the folder, or NULL. */
const char *path_writable_mount(const struct settings *settings, int folder);
