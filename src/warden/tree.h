/* Walking folders that the code controls: by descriptor, following no link. */
#pragma once

#include "base/buffer.h"

#include <sys/stat.h>

struct tree_entry {
    int folder;
    const char *name;
    const char *path; /* from the walk's root */
    const struct stat *status;
};

typedef void tree_visit_fn(const struct tree_entry *entry, void *context);

/* Visits all beneath `root`, a folder before what it holds.
 * Returns how many entries it left out for being too deep, too long in name, or unreadable. */
size_t tree_walk(int root, tree_visit_fn *visit, void *context);

/* Opens an entry for reading, even if the code took that permission away. Gives a descriptor or -errno. */
int tree_open(const struct tree_entry *entry);
