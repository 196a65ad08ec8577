#include "warden/transfers.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "warden/changes.h"
#include "warden/entries.h"
#include "warden/metadata.h"
#include "warden/paths.h"
#include "warden/workspace.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

struct reading {
    struct channel channel;
    int fd;
    uint64_t left;
};

/* The file has another name, at the root of its mount, until it is whole. So one that fails costs no earlier file. */
struct writing {
    struct channel channel;
    const struct settings *settings;
    int fd;
    char *path;
    struct buffer arriving;
    time_t modified;
    bool keeps_mode;
};

static int begin_reading(struct reading *reading, const struct settings *settings, struct frame *request)
{
    AUTO(place_free) struct place place = {.folder = -1};
    const char *path = frame_text(request);
    uint64_t offset = frame_number(request);
    uint64_t most = frame_number(request);
    struct stat status;
    reading->fd = -1;
    TRY(place_find(settings, path, PATH_FOLLOW, &place));
    TRY(reading->fd = place_open(&place, &status));
    if (S_ISDIR(status.st_mode))
        return -EISDIR;
    offset = MIN(offset, (uint64_t)status.st_size);
    reading->left = MIN((uint64_t)status.st_size - offset, most);
    entry_send(&reading->channel, "", &status, "");
    return lseek(reading->fd, (off_t)offset, SEEK_SET) < 0 ? -errno : 0;
}

static void open_reading(struct channel *channel, const struct settings *settings, struct frame *request)
{
    int result = begin_reading((struct reading *)channel, settings, request);
    if (result < 0)
        channel_finish(channel, result, 0);
}

static void step_reading(struct channel *channel)
{
    struct reading *reading = (struct reading *)channel;
    ssize_t got = 1;
    for (struct buffer *room = NULL; got > 0 && reading->left > 0 && (room = channel_room(channel));) {
        got = channel_send_from(channel, room, reading->fd, MIN(reading->left, FRAME_CHUNK));
        reading->left -= (uint64_t)MAX(got, 0);
    }
    if (got <= 0 || reading->left == 0)
        channel_finish(channel, got < 0 ? -errno : 0, 0);
}

static void close_reading(struct channel *channel)
{
    close_p(&((struct reading *)channel)->fd);
}

const struct channel_kind read_channel = {CHANNEL_READ, sizeof(struct reading), open_reading,
                                          NULL,         step_reading,           close_reading};

static int begin_writing(struct writing *writing, struct frame *request)
{
    AUTO(place_free) struct place place = {.folder = -1};
    const struct settings *settings = writing->settings;
    const char *path = frame_text(request);
    mode_t mode = (mode_t)frame_number(request) & ACCESSPERMS;
    writing->modified = (time_t)frame_number(request);
    writing->keeps_mode = frame_number(request);
    const char *metadata = frame_text(request);
    struct stat status;
    const char *mount = settings->workspace;
    if (*path == '/') {
        TRY(place_find(settings, path, PATH_FOLLOW | PATH_TO_CHANGE | PATH_MAKE_FOLDERS, &place));
        mount = path_writable_mount(settings, place.folder);
    }
    workspace_fd(); /* which gives its root the permissions back */
    buffer_printf(&writing->arriving, "%s/" WORKSPACE_ARRIVING "-%" PRIu64, mount, writing->channel.id);
    if (!(writing->path = strdup(path)) || writing->arriving.failed)
        return -ENOMEM;
    unlink(writing->arriving.data);
    writing->fd = open(writing->arriving.data, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return writing->fd < 0 || fchmod(writing->fd, mode) < 0 || fstat(writing->fd, &status) < 0
               ? -errno
               : metadata_set(&status, metadata);
}

static int name_file(struct writing *writing)
{
    AUTO(place_free) struct place place = {.folder = -1};
    TRY(place_find(writing->settings, writing->path, PATH_FOLLOW | PATH_TO_CHANGE | PATH_MAKE_FOLDERS, &place));
    /* A file that the code could not write to is not replaced behind its back. */
    if (!place.is_relative && faccessat(place.folder, place.name, W_OK, 0) < 0 && errno == EACCES)
        return -EACCES;
    struct stat earlier;
    bool replaces = fstatat(place.folder, place.name, &earlier, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(earlier.st_mode);
    if (replaces && writing->keeps_mode && fchmod(writing->fd, earlier.st_mode & ACCESSPERMS) < 0)
        return -errno;
    if (writing->modified)
        futimens(writing->fd, (const struct timespec[]){{.tv_nsec = UTIME_OMIT}, {.tv_sec = writing->modified}});
    if (renameat(AT_FDCWD, writing->arriving.data, place.folder, place.name) < 0)
        return -errno;
    if (replaces && earlier.st_nlink == 1)
        metadata_set(&earlier, "");
    const char *inside = place_in_workspace(writing->settings, &place);
    if (inside)
        changes_remember(inside, writing->fd);
    close_p(&writing->fd);
    return 0;
}

static void close_writing(struct channel *channel)
{
    struct writing *writing = (struct writing *)channel;
    if (writing->fd >= 0)
        unlink(writing->arriving.data);
    close_p(&writing->fd);
    buffer_free(&writing->arriving);
    free(TAKE(writing->path));
}

static void finish_writing(struct channel *channel, int result)
{
    channel_finish(channel, result, 0);
    close_writing(channel);
}

static void open_writing(struct channel *channel, const struct settings *settings, struct frame *request)
{
    struct writing *writing = (struct writing *)channel;
    writing->settings = settings;
    writing->fd = -1;
    int result = begin_writing(writing, request);
    if (result < 0)
        finish_writing(channel, result);
}

static void hear_writing(struct channel *channel, struct frame *frame)
{
    struct writing *writing = (struct writing *)channel;
    bool is_end = frame_says(frame, CHANNEL_END);
    int result = is_end ? name_file(writing) : write_all(writing->fd, frame->bytes, frame->size);
    if (is_end || result < 0)
        finish_writing(channel, result);
}

const struct channel_kind write_channel = {CHANNEL_WRITE, sizeof(struct writing), open_writing, hear_writing,
                                           NULL,          close_writing};
