#include "warden/transfer.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "warden/changes.h"
#include "warden/channel.h"
#include "warden/tree.h"
#include "warden/workspace.h"

#include <fcntl.h>
#include <string.h>

struct listing {
    uint64_t room;
    uint64_t left_out;
};

void transfer_put(struct frame *request)
{
    AUTO(free_p) char *path = strdup(frame_text(request));
    bool executable = frame_number(request);
    if (!path || !frame_complete(request))
        channel_abort("cannot read a PUT frame");
    channel_done(workspace_receive_file(path, executable), "");
}

static int send_file(const char *path, uint64_t most_bytes)
{
    AUTO(close_p) int folder = open_parent(workspace_fd(), path, false);
    TRY(folder);
    struct stat status;
    if (fstatat(folder, path_leaf(path), &status, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    if (!S_ISREG(status.st_mode) || (uint64_t)status.st_size > most_bytes)
        return S_ISREG(status.st_mode) ? -EFBIG : -ENOENT;
    AUTO(close_p) int fd = tree_open(&(struct tree_entry){folder, path_leaf(path), path, &status});
    TRY(fd);
    changes_send_file(path, fd, status.st_size);
    return 0;
}

void transfer_get(struct frame *request)
{
    const char *path = frame_text(request);
    int result = send_file(path, frame_number(request));
    if (result < 0)
        channel_done(result, "");
}

void transfer_delete(struct frame *request)
{
    const char *path = frame_text(request);
    AUTO(close_p) int folder = open_parent(workspace_fd(), path, false);
    bool gone = folder >= 0 && (unlinkat(folder, path_leaf(path), 0) == 0 ||
                                (errno == EISDIR && unlinkat(folder, path_leaf(path), AT_REMOVEDIR) == 0));
    channel_done(gone ? 0 : folder < 0 ? folder : -errno, "");
}

static void list_entry(const struct tree_entry *entry, void *context)
{
    struct listing *listing = context;
    if (!S_ISREG(entry->status->st_mode))
        return;
    if (listing->room == 0) {
        listing->left_out++;
        return;
    }
    listing->room--;
    struct buffer *out = channel_outbox();
    size_t start = frame_begin(out, FRAME_ENTRY);
    frame_add_text(out, entry->path);
    frame_add_number(out, (uint64_t)entry->status->st_size);
    frame_add_number(out, (uint64_t)entry->status->st_mtim.tv_sec);
    frame_add_number(out, (uint64_t)entry->status->st_mtim.tv_nsec);
    frame_end(out, start);
    if (out->size >= FRAME_CHUNK)
        channel_flush();
}

static void list_one(const char *path, struct listing *listing)
{
    AUTO(close_p) int folder = open_parent(workspace_fd(), path, false);
    struct stat status;
    if (folder >= 0 && fstatat(folder, path_leaf(path), &status, AT_SYMLINK_NOFOLLOW) == 0)
        list_entry(&(struct tree_entry){folder, path_leaf(path), path, &status}, listing);
}

void transfer_list(struct frame *request)
{
    const char *only = frame_text(request);
    struct listing listing = {.room = frame_number(request)};
    size_t unreached = 0;
    if (*only)
        list_one(only, &listing);
    else
        unreached = tree_walk(workspace_fd(), list_entry, &listing);
    channel_end_files(listing.left_out + unreached);
}
