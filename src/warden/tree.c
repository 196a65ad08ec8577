#include "warden/tree.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "base/text.h"

#include <dirent.h>
#include <fcntl.h>

struct walk {
    tree_visit_fn *visit;
    void *context;
    struct buffer path;
    size_t left_out;
};

int tree_open(const struct tree_entry *entry)
{
    /* O_NONBLOCK, because a background process may have put a pipe in the file's place. */
    int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC | (entry->status->st_uid == getuid() ? O_NOATIME : 0);
    int fd = openat(entry->folder, entry->name, flags);
    mode_t mode = entry->status->st_mode & ALLPERMS;
    if (fd < 0 && errno == EACCES && fchmodat(entry->folder, entry->name, mode | S_IRUSR, 0) == 0) {
        fd = openat(entry->folder, entry->name, flags);
        if (fchmodat(entry->folder, entry->name, mode, 0) < 0)
            close_p(&fd);
    }
    return fd < 0 ? -errno : fd;
}

static void walk_folder(struct walk *walk, int folder, int depth);

static void walk_entry(struct walk *walk, int folder, const char *name, int depth)
{
    struct stat status;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
        walk->left_out += errno != ENOENT;
        return;
    }
    const struct tree_entry entry = {folder, name, walk->path.data, &status};
    walk->visit(&entry, walk->context);
    if (S_ISDIR(status.st_mode)) {
        buffer_append_text(&walk->path, "/");
        walk_folder(walk, tree_open(&entry), depth + 1);
    }
}

/* Closes `folder`, which may be a -errno. */
static void walk_folder(struct walk *walk, int folder, int depth)
{
    struct stat status;
    DIR *listing = folder >= 0 && fstat(folder, &status) == 0 ? fdopendir(folder) : NULL;
    if (!listing) {
        close_p(&folder);
        walk->left_out++;
        return;
    }
    bool locked = !(status.st_mode & S_IXUSR) && fchmod(folder, status.st_mode | S_IXUSR) == 0;
    size_t prefix = walk->path.size;
    for (const struct dirent *each = NULL; (each = readdir(listing));) {
        if (text_equal(each->d_name, ".") || text_equal(each->d_name, ".."))
            continue;
        buffer_truncate(&walk->path, prefix);
        buffer_append_text(&walk->path, each->d_name);
        if (depth > FILES_MAX_DEPTH || walk->path.size > FILES_MAX_PATH || walk->path.failed)
            walk->left_out++;
        else
            walk_entry(walk, folder, each->d_name, depth);
    }
    if (locked)
        fchmod(folder, status.st_mode);
    closedir(listing);
}

size_t tree_walk(int root, tree_visit_fn *visit, void *context)
{
    struct walk walk = {.visit = visit, .context = context};
    walk_folder(&walk, openat(root, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC), 0);
    buffer_free(&walk.path);
    return walk.left_out;
}
