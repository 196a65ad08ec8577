#include "base/files.h"

#include "base/cleanup.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

bool path_stays_inside(const char *path)
{
    if (strlen(path) > FILES_MAX_PATH)
        return false;
    for (;;) {
        size_t length = strcspn(path, "/");
        if (length > NAME_MAX || (length <= 2 && strspn(path, ".") == length))
            return false;
        if (!path[length])
            return true;
        path += length + 1;
    }
}

bool path_is_under(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || !path[length]);
}

const char *path_inside(const char *path, const char *folder)
{
    if (path_is_under(path, folder))
        return path + strlen(folder) + strspn(path + strlen(folder), "/");
    return strncmp(path, "./", 2) == 0 ? path + 2 : path;
}

const char *path_leaf(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

int open_parent(int root, const char *path, bool create)
{
    if (!path_stays_inside(path))
        return -EINVAL;
    AUTO(close_p) int folder = fcntl(root, F_DUPFD_CLOEXEC, 0);
    for (const char *slash = NULL; folder >= 0 && (slash = strchr(path, '/')); path = slash + 1) {
        char name[NAME_MAX + 1] = {0};
        memcpy(name, path, (size_t)(slash - path));
        if (create && mkdirat(folder, name, 0777) < 0 && errno != EEXIST)
            return -errno;
        AUTO(close_p) int above = TAKE_FD(folder);
        folder = openat(above, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    }
    return folder < 0 ? -errno : TAKE_FD(folder);
}

int make_folders(const char *path, unsigned mode)
{
    AUTO(free_p) char *copy = strdup(path);
    if (!copy)
        return -ENOMEM;
    for (char *slash = copy; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(copy, mode); /* the last step reports whatever went wrong above it */
        *slash = '/';
    }
    return mkdir(path, mode) < 0 && errno != EEXIST ? -errno : 0;
}

int write_all(int fd, const void *bytes, size_t size)
{
    for (const char *next = bytes; size > 0;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, next, size));
        if (written < 0)
            return -errno;
        next += written;
        size -= (size_t)written;
    }
    return 0;
}
