#include "warden/workspace.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "warden/host.h"
#include "warden/tree.h"

#include <fcntl.h>
#include <sys/sendfile.h>

enum { RESERVE_SIZE = 128 << 10, RESERVE_STEP = 4 << 10 };

static int root = -1;
static int reserve = -1; /* a file with no name, which only takes up space */
static off_t reserved;

struct seeding {
    int home;
    int result;
};

static int copy_file(const struct tree_entry *entry, int home)
{
    AUTO(close_p) int from = tree_open(entry);
    TRY(from);
    AUTO(close_p)
    int to = openat(home, entry->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                    (entry->status->st_mode & ACCESSPERMS) | S_IWUSR);
    ssize_t copied = to < 0 ? -1 : 1;
    while (copied > 0)
        copied = sendfile(to, from, NULL, 1 << 30);
    return copied < 0 ? -errno : 0;
}

static void seed_entry(const struct tree_entry *entry, void *context)
{
    struct seeding *seeding = context;
    if (seeding->result == 0 && S_ISDIR(entry->status->st_mode))
        seeding->result = mkdirat(seeding->home, entry->path, 0755) < 0 ? -errno : 0;
    else if (seeding->result == 0 && S_ISREG(entry->status->st_mode))
        seeding->result = copy_file(entry, seeding->home);
}

int workspace_seed_home(const struct settings *settings)
{
    TRY(make_folders(settings->home, 0700));
    AUTO(close_p) int skeleton = open(settings->skeleton, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (skeleton < 0)
        return errno == ENOENT ? 0 : -errno;
    AUTO(close_p) int home = open(settings->home, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (home < 0)
        return -errno;
    struct seeding seeding = {.home = home};
    return tree_walk(skeleton, seed_entry, &seeding) > 0 ? -EACCES : seeding.result;
}

int workspace_open(const struct settings *settings)
{
    umask(022);
    root = open(settings->workspace, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* gVisor has no O_TMPFILE. */
    if (root < 0 || fchdir(root) < 0 ||
        (reserve = open(WORKSPACE_ARRIVING, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600)) < 0 ||
        unlink(WORKSPACE_ARRIVING) < 0)
        return -errno;
    workspace_refill_reserve();
    return workspace_seed_home(settings);
}

int workspace_fd(void)
{
    struct stat status;
    if (fstat(root, &status) == 0 && (status.st_mode & S_IRWXU) != S_IRWXU)
        fchmod(root, status.st_mode | S_IRWXU);
    return root;
}

void workspace_refill_reserve(void)
{
    while (reserved < RESERVE_SIZE && fallocate(reserve, 0, reserved, RESERVE_STEP) == 0)
        reserved += RESERVE_STEP;
}

bool workspace_release_reserve(void)
{
    if (reserved == 0 || ftruncate(reserve, reserved - RESERVE_STEP) < 0)
        return false;
    reserved -= RESERVE_STEP;
    return true;
}

/* Always a new file, so that a link or a pipe of that name is replaced and not written through. */
static int create_file(int folder, const char *name)
{
    if (unlinkat(folder, name, 0) < 0 && errno != ENOENT)
        return -errno;
    int fd = openat(folder, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    return fd < 0 ? -errno : fd;
}

int workspace_receive_source(int folder, const char *path)
{
    AUTO(close_p) int parent = folder < 0 ? folder : open_parent(folder, path, true);
    AUTO(close_p) int fd = parent < 0 ? parent : create_file(parent, path_leaf(path));
    int result = host_receive_body(fd, workspace_release_reserve);
    if (fd >= 0 && result < 0)
        unlinkat(parent, path_leaf(path), 0);
    return result;
}
