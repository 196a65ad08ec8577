/* A sandbox's files, as the warden saves and restores them. The host stores these bytes and never reads them.
 *
 * They are frames, one after another. Users keep them, so a number or a field here never changes its meaning:
 * docs/checkpoints.md has the whole format. MOUNT, FOLDER and FILE each open an entry, and CLOSE ends the innermost.
 * A name is one part of a path. Times are signed seconds and nanoseconds, of the last access and of the last change. */
#pragma once

enum tree_record {
    TREE_MOUNT = 1,     /* its path, or "" for the workspace */
    TREE_FOLDER = 2,    /* name */
    TREE_FILE = 3,      /* name, size, a number by which LINK refers to it or 0, the metadata of its upload */
    TREE_BYTES = 4,     /* offset, bare bytes; what no BYTES covers is a hole */
    TREE_ATTRIBUTE = 5, /* an extended attribute's name, bare bytes */
    TREE_CLOSE = 6,     /* permissions, times */
    TREE_SYMLINK = 7,   /* name, target, times */
    TREE_NODE = 8,      /* name, the st_mode of a pipe or a socket, times */
    TREE_LINK = 9,      /* name, the number of an earlier FILE of this mount */
};
