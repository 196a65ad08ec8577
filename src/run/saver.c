#include "run/saver.h"

#include "base/files.h"
#include "base/id.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

int saver_open(struct saver *saver, const char *path, sandpool_error **error)
{
    if (!path)
        return 0;
    errno = -make_folders(path, 0777);
    AUTO(close_p) int fd = errno ? -1 : open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || faccessat(fd, ".", W_OK, 0) < 0)
        return fail_errno(error, "cannot use %s as the output folder", path);
    *saver = (struct saver){.folder_path = path, .folder = TAKE_FD(fd), .parent = -1, .fd = -1};
    snprintf(saver->temporary, sizeof saver->temporary, ".sandpool-%s", id_random().text);
    return 0;
}

static void drop_temporary(struct saver *saver)
{
    if (saver->fd >= 0)
        unlinkat(saver->parent, saver->temporary, 0);
    close_p(&saver->fd);
    close_p(&saver->parent);
}

static void give_up(struct saver *saver, int failure)
{
    if (!saver->failure)
        error_set(&saver->failure, SANDPOOL_E_SYSTEM, "cannot save %s in %s: %s", saver->path, saver->folder_path,
                  failure == ENOTDIR
                      ? "a link or a file is in the place of its folder; remove that, or choose another folder"
                      : strerror(failure));
    drop_temporary(saver);
}

/* A new file, renamed when it is whole: an old one of that name is never half replaced, and no link is followed. */
void saver_begin(struct saver *saver, const char *path)
{
    if (!saver->folder_path)
        return;
    drop_temporary(saver);
    saver->path = path;
    saver->parent = open_parent(saver->folder, path, true);
    if (saver->parent < 0)
        give_up(saver, -saver->parent);
    else if ((saver->fd = openat(saver->parent, saver->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) < 0)
        give_up(saver, errno);
}

void saver_write(struct saver *saver, const char *bytes, size_t size)
{
    int written = saver->folder_path && saver->fd >= 0 ? write_all(saver->fd, bytes, size) : 0;
    if (written < 0)
        give_up(saver, -written);
}

void saver_end(struct saver *saver)
{
    if (!saver->folder_path)
        return;
    if (saver->fd >= 0 && renameat(saver->parent, saver->temporary, saver->parent, path_leaf(saver->path)) < 0)
        give_up(saver, errno);
    close_p(&saver->fd);
    close_p(&saver->parent);
}

void saver_close(struct saver *saver)
{
    if (!saver->folder_path)
        return;
    drop_temporary(saver);
    close_p(&saver->folder);
    sandpool_error_free(saver->failure);
    *saver = (struct saver){0};
}
