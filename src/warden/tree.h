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

struct tree_bounds {
    int depth;              /* 1 for the root's own entries; those below it do not count as left out */
    const bool *is_enough;  /* ends the walk once it is true; may be NULL */
    bool keeps_permissions; /* and so leaves out what the code has closed to itself */
    tree_visit_fn *leave;   /* visits a folder again, after what it holds; may be NULL */
};

size_t tree_walk_within(int root, struct tree_bounds bounds, tree_visit_fn *visit, void *context);

/* Opens an entry for reading. With `insists`, even if the code took that permission away. Gives a descriptor or -errno.
 */
int tree_open_as(const struct tree_entry *entry, bool insists);

static inline int tree_open(const struct tree_entry *entry)
{
    return tree_open_as(entry, true);
}

/* No walk enters one: see paths.h. */
bool tree_is_procfs(int fd);

/* Copies a file, a link, or a folder with all that it holds, to a name that is free. Gives 0 or -errno. */
int tree_copy(int from_folder, const char *from_name, int to_folder, const char *to_name);
