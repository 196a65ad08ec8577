#include "warden/paths.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "base/text.h"
#include "warden/mounts.h"
#include "warden/tree.h"
#include "warden/workspace.h"

#include <fcntl.h>

enum { MOST_LINKS = 40, FOLDER = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC };

void place_free(struct place *place)
{
    close_p(&place->folder);
    buffer_free(&place->path);
}

const char *path_writable_mount(const struct settings *settings, int folder)
{
    struct stat status;
    struct stat root;
    if (fstat(folder, &status) < 0)
        return NULL;
    for (char **path = settings->writable; *path; path++)
        if (fstat(mount_fd(*path), &root) == 0 && root.st_dev == status.st_dev)
            return *path;
    return NULL;
}

static int move_to(struct place *place, int folder)
{
    if (folder < 0)
        return -errno;
    close_p(&place->folder);
    place->folder = folder;
    return tree_is_procfs(folder) ? -EACCES : 0;
}

static int go_to_root(struct place *place)
{
    buffer_truncate(&place->path, 0);
    return move_to(place, open("/", FOLDER));
}

static int enter(const struct settings *settings, unsigned flags, struct place *place)
{
    int folder = openat(place->folder, place->name, FOLDER);
    if (folder < 0 && errno == ENOENT && (flags & PATH_MAKE_FOLDERS)) {
        if (!path_writable_mount(settings, place->folder))
            return -EROFS;
        if (mkdirat(place->folder, place->name, 0777) < 0 && errno != EEXIST)
            return -errno;
        folder = openat(place->folder, place->name, FOLDER);
    }
    TRY(move_to(place, folder));
    const char *last_slash = strrchr(buffer_text(&place->path), '/');
    if (text_equal(place->name, ".."))
        buffer_truncate(&place->path, last_slash ? (size_t)(last_slash - place->path.data) : 0);
    else if (!text_equal(place->name, "."))
        buffer_printf(&place->path, "/%s", place->name);
    return 0;
}

/* Puts the link's target before `rest`, or gives false if the name is no link. */
static bool expand_link(const struct place *place, struct buffer *rest)
{
    char target[PATH_MAX];
    ssize_t size = readlinkat(place->folder, place->name, target, sizeof target);
    if (size <= 0)
        return false;
    struct buffer whole = {0};
    buffer_printf(&whole, "%.*s%s", (int)size, target, buffer_text(rest));
    buffer_free(rest);
    *rest = whole;
    return true;
}

static int find_absolute(const struct settings *settings, const char *path, unsigned flags, struct place *place)
{
    AUTO(buffer_free) struct buffer rest = {0};
    buffer_append_text(&rest, path);
    TRY(go_to_root(place));
    for (int links = 0; !rest.failed;) {
        const char *part = rest.data + strspn(rest.data, "/");
        size_t length = strcspn(part, "/");
        if (length > NAME_MAX)
            return -ENAMETOOLONG;
        snprintf(place->name, sizeof place->name, "%.*s", length ? (int)length : 1, length ? part : ".");
        buffer_drop_front(&rest, (size_t)(part - rest.data) + length);
        bool is_last = !rest.data[strspn(rest.data, "/")];
        if ((!is_last || (flags & PATH_FOLLOW)) && expand_link(place, &rest)) {
            if (++links > MOST_LINKS)
                return -ELOOP;
            TRY(*buffer_text(&rest) == '/' ? go_to_root(place) : 0);
        } else if (!is_last || text_equal(place->name, "..")) {
            TRY(enter(settings, flags, place));
        } else {
            if (!text_equal(place->name, "."))
                buffer_printf(&place->path, "/%s", place->name);
            return 0;
        }
    }
    return -ENOMEM;
}

int place_find(const struct settings *settings, const char *path, unsigned flags, struct place *place)
{
    place->is_relative = *path != '/';
    if (place->is_relative) {
        int folder = open_parent(workspace_fd(), *path ? path : "any", flags & PATH_MAKE_FOLDERS);
        TRY(folder);
        place->folder = folder;
        snprintf(place->name, sizeof place->name, "%s", *path ? path_leaf(path) : ".");
        buffer_printf(&place->path, "%s%s%s", settings->workspace, *path ? "/" : "", path);
    } else {
        TRY(find_absolute(settings, path, flags, place));
        if ((flags & PATH_TO_CHANGE) && !path_writable_mount(settings, place->folder))
            return -EROFS;
    }
    return place->path.failed ? -ENOMEM : 0;
}

static int check_kind(mode_t mode)
{
    return S_ISREG(mode) || S_ISDIR(mode) ? 0 : S_ISLNK(mode) ? -ELOOP : -ENXIO;
}

int place_open(const struct place *place, struct stat *status)
{
    if (fstatat(place->folder, place->name, status, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    TRY(check_kind(status->st_mode));
    AUTO(close_p)
    int fd = tree_open_as(&(struct tree_entry){place->folder, place->name, .status = status}, place->is_relative);
    TRY(fd);
    if (fstat(fd, status) < 0 || tree_is_procfs(fd))
        return -EACCES;
    TRY(check_kind(status->st_mode));
    return TAKE_FD(fd);
}

const char *place_in_workspace(const struct settings *settings, const struct place *place)
{
    const char *path = buffer_text(&place->path);
    const char *inside = path_inside(path, settings->workspace);
    return inside == path ? NULL : inside;
}

int path_open_folder(const struct settings *settings, const char *path, struct buffer *absolute)
{
    AUTO(place_free) struct place place = {.folder = -1};
    TRY(place_find(settings, path, PATH_FOLLOW, &place));
    TRY(move_to(&place, openat(place.folder, place.name, FOLDER)));
    if (faccessat(place.folder, ".", X_OK, 0) < 0)
        return -errno;
    buffer_append_text(absolute, place.path.size ? place.path.data : "/");
    return absolute->failed ? -ENOMEM : TAKE_FD(place.folder);
}
