#include "warden/mounts.h"

#include "base/cleanup.h"

#include <fcntl.h>
#include <string.h>

struct kept {
    struct kept *next;
    const char *path;
    int fd;
};

static struct kept *all;

int mount_fd(const char *path)
{
    for (const struct kept *each = all; each; each = each->next)
        if (strcmp(each->path, path) == 0)
            return each->fd;
    AUTO(close_p) int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct kept *added = fd < 0 ? NULL : malloc(sizeof *added);
    if (!added)
        return -1;
    *added = (struct kept){all, path, TAKE_FD(fd)};
    all = added;
    return added->fd;
}

DIR *mount_list(const char *mount, const char *path)
{
    int fd = openat(mount_fd(mount), path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing)
        close_p(&fd);
    return listing;
}
