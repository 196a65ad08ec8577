#include "warden/tree.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "base/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/sendfile.h>
#include <sys/statfs.h>

struct walk {
    tree_visit_fn *visit;
    void *context;
    struct buffer path;
    size_t left_out;
    struct tree_bounds bounds;
};

struct copying {
    int root;
    int result;
    bool has_failed;
};

bool tree_is_procfs(int fd)
{
    struct statfs system;
    return fstatfs(fd, &system) < 0 || system.f_type == PROC_SUPER_MAGIC;
}

int tree_open_as(const struct tree_entry *entry, bool insists)
{
    /* O_NONBLOCK, because a background process may have put a pipe in the file's place. */
    int flags =
        O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC | (entry->status->st_uid == getuid() ? O_NOATIME : 0);
    int fd = openat(entry->folder, entry->name, flags);
    /* An owner from outside the user namespace can look like our own. */
    if (fd < 0 && errno == EPERM)
        fd = openat(entry->folder, entry->name, flags &= ~O_NOATIME);
    mode_t mode = entry->status->st_mode & ALLPERMS;
    if (fd < 0 && errno == EACCES && insists && fchmodat(entry->folder, entry->name, mode | S_IRUSR, 0) == 0) {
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
    size_t length = walk->path.size;
    walk->visit(&entry, walk->context);
    if (S_ISDIR(status.st_mode) && depth + 1 < walk->bounds.depth) {
        buffer_append_text(&walk->path, "/");
        walk_folder(walk, tree_open_as(&entry, !walk->bounds.keeps_permissions), depth + 1);
    }
    buffer_truncate(&walk->path, length);
    if (S_ISDIR(status.st_mode) && walk->bounds.leave)
        walk->bounds.leave(&(struct tree_entry){folder, name, walk->path.data, &status}, walk->context);
}

/* Closes `folder`, which may be a -errno. */
static void walk_folder(struct walk *walk, int folder, int depth)
{
    struct stat status;
    DIR *listing = folder >= 0 && fstat(folder, &status) == 0 && !tree_is_procfs(folder) ? fdopendir(folder) : NULL;
    if (!listing) {
        close_p(&folder);
        walk->left_out++;
        return;
    }
    bool locked =
        !walk->bounds.keeps_permissions && !(status.st_mode & S_IXUSR) && fchmod(folder, status.st_mode | S_IXUSR) == 0;
    size_t prefix = walk->path.size;
    for (const struct dirent *each = NULL; (each = readdir(listing));) {
        if (walk->bounds.is_enough && *walk->bounds.is_enough)
            break;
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

size_t tree_walk_within(int root, struct tree_bounds bounds, tree_visit_fn *visit, void *context)
{
    struct walk walk = {.visit = visit, .context = context, .bounds = bounds};
    walk_folder(&walk, openat(root, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC), 0);
    buffer_free(&walk.path);
    return walk.left_out;
}

size_t tree_walk(int root, tree_visit_fn *visit, void *context)
{
    return tree_walk_within(root, (struct tree_bounds){.depth = INT_MAX}, visit, context);
}

static int copy_entry(const struct tree_entry *entry, int folder, const char *name)
{
    const struct stat *status = entry->status;
    char target[PATH_MAX] = "";
    if (S_ISDIR(status->st_mode))
        return mkdirat(folder, name, (status->st_mode & ACCESSPERMS) | S_IRWXU) < 0 ? -errno : 0;
    if (S_ISLNK(status->st_mode))
        return readlinkat(entry->folder, entry->name, target, PATH_MAX - 1) < 0 || symlinkat(target, folder, name) < 0
                   ? -errno
                   : 0;
    AUTO(close_p) int from = S_ISREG(status->st_mode) ? tree_open(entry) : -ENXIO;
    TRY(from);
    AUTO(close_p) int to = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, status->st_mode & ACCESSPERMS);
    ssize_t copied = to < 0 ? -1 : 1;
    while (copied > 0)
        copied = sendfile(to, from, NULL, 1 << 30);
    return copied < 0 || futimens(to, (const struct timespec[]){status->st_atim, status->st_mtim}) < 0 ? -errno : 0;
}

static void copy_visited(const struct tree_entry *entry, void *context)
{
    struct copying *copying = context;
    AUTO(close_p) int folder = open_parent(copying->root, entry->path, false);
    copying->result = folder < 0 ? folder : copy_entry(entry, folder, entry->name);
    copying->has_failed = copying->result < 0;
}

int tree_copy(int from_folder, const char *from_name, int to_folder, const char *to_name)
{
    struct stat status;
    const struct tree_entry top = {from_folder, from_name, .status = &status};
    if (fstatat(from_folder, from_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    TRY(copy_entry(&top, to_folder, to_name));
    if (!S_ISDIR(status.st_mode))
        return 0;
    AUTO(close_p) int from = tree_open(&top);
    TRY(from);
    AUTO(close_p) int to = openat(to_folder, to_name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (to < 0)
        return -errno;
    struct copying copying = {.root = to};
    size_t left_out =
        tree_walk_within(from, (struct tree_bounds){INT_MAX, .is_enough = &copying.has_failed}, copy_visited, &copying);
    return copying.has_failed ? copying.result : left_out > 0 ? -EACCES : 0;
}
