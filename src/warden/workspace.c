#include "warden/workspace.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "warden/changes.h"
#include "warden/channel.h"
#include "warden/tree.h"

#include <fcntl.h>
#include <sys/sendfile.h>

#define ARRIVING ".sandpool-arriving"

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
    if (root < 0 || fchdir(root) < 0 || (reserve = open(ARRIVING, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600)) < 0 ||
        unlink(ARRIVING) < 0)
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

static bool release_some_reserve(void)
{
    if (reserved == 0 || ftruncate(reserve, reserved - RESERVE_STEP) < 0)
        return false;
    reserved -= RESERVE_STEP;
    return true;
}

/* Always a new file, so that a link or a pipe of that name is replaced and not written through. */
static int create_file(const char *path, mode_t mode)
{
    AUTO(close_p) int folder = open_parent(workspace_fd(), path, true);
    TRY(folder);
    if (unlinkat(folder, path_leaf(path), 0) < 0 && errno != ENOENT)
        return -errno;
    int fd = openat(folder, path_leaf(path), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    return fd < 0 ? -errno : fd;
}

static int remove_on_failure(const char *path, int fd, int result)
{
    if (fd >= 0 && result < 0)
        unlinkat(root, path, 0);
    return result;
}

/* Under another name until it is whole, so that a transfer that fails costs no earlier file. */
int workspace_receive_file(const char *path, bool executable)
{
    AUTO(close_p) int fd = create_file(ARRIVING, executable ? 0755 : 0644);
    int result = channel_receive_body(fd, NULL);
    AUTO(close_p) int folder = result < 0 ? result : open_parent(root, path, true);
    result = folder < 0 ? folder : renameat(root, ARRIVING, folder, path_leaf(path)) < 0 ? -errno : 0;
    TRY(remove_on_failure(ARRIVING, fd, result));
    changes_remember(path, fd);
    return 0;
}

int workspace_receive_source(const char *path)
{
    AUTO(close_p) int fd = create_file(path, 0644);
    return remove_on_failure(path, fd, channel_receive_body(fd, release_some_reserve));
}
