#include "sandbox/files.h"

#include "base/files.h"
#include "base/units.h"

#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

enum { SMALL_WINDOW = 64 << 10, BULK_WINDOW = 1 << 20 };

int files_fail(const struct profile *profile, const char *action, const char *path, int failure, sandpool_error **error)
{
    static const struct {
        int failure;
        const char *name, *reason;
    } known[] = {
        {EACCES, "permission_denied", "permission denied"},
        {EPERM, "permission_denied", "permission denied"},
        {EROFS, "permission_denied", "permission denied, since only the workspace, /tmp and their like can be changed"},
        {EEXIST, "already_exists", "it already exists, and is not a folder"},
        {EDQUOT, "no_space", "a session keeps at most 4 MiB of files' metadata"},
        {EISDIR, "is_a_folder", "it is a folder"},
        {ENOTDIR, "not_a_folder", "a part of the path is not a folder, or is a link in a relative path"},
        {ENOTEMPTY, "folder_not_empty", "the folder is not empty"},
        {ELOOP, "not_a_file", "it is a link, which only an absolute path follows, or links go round in a circle"},
        {ENXIO, "not_a_file", "it is a pipe, a socket or a device"},
    };
    bool is_relative = *path != '/';
    if (failure <= 0)
        return failure;
    if ((failure == ENOSPC || failure == EFBIG) && is_relative)
        return fail_named(error, SANDPOOL_E_LIMIT, "no_space",
                          "%s does not fit in the workspace of %s; send less, or raise the size of the workspace, "
                          "limits.workspace",
                          path, show_size(profile->limits.workspace).text);
    if (failure == ENOSPC || failure == EFBIG)
        return fail_named(error, SANDPOOL_E_LIMIT, "no_space",
                          "%s does not fit there; send less, or raise that folder's size under the profile's limits",
                          path);
    if (failure == ENOENT)
        return fail_named(error, SANDPOOL_E_NOT_FOUND, "file_not_found", "the %s has no file %s",
                          is_relative ? "workspace" : "sandbox", path);
    for (size_t i = 0; i < COUNT(known); i++)
        if (known[i].failure == failure)
            return fail_named(error, SANDPOOL_E_INVALID, known[i].name, "cannot %s %s: %s", action, *path ? path : ".",
                              known[i].reason);
    return fail(error, SANDPOOL_E_INVALID, "cannot %s %s: %s", action, *path ? path : ".", strerror(failure));
}

struct question {
    enum channel_word word;
    const char *path, *other; /* the second may be NULL */
    size_t count;
    uint64_t numbers[3];
    const char *last; /* may be NULL */
};

static int ask(const struct access *access, struct question question, struct channel **channel, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer request = {0};
    size_t start = word_begin(&request, question.word);
    frame_add_text(&request, question.path);
    if (question.other)
        frame_add_text(&request, question.other);
    frame_add_numbers(&request, question.numbers, question.count);
    if (question.last)
        frame_add_text(&request, question.last);
    frame_end(&request, start);
    bool is_bulk = question.word == CHANNEL_READ || question.word == CHANNEL_LIST;
    return channel_open(access, &request, is_bulk ? BULK_WINDOW : SMALL_WINDOW, channel, error);
}

static bool read_entry(struct frame frame, sandpool_entry *entry)
{
    const int64_t earliest = -62135596800;
    const int64_t latest = 253402300799;
    entry->path = frame_text(&frame);
    entry->mode = (uint32_t)frame_number(&frame) & (S_IFMT | ALLPERMS);
    entry->size = frame_number(&frame);
    int64_t seconds = (int64_t)frame_number(&frame);
    uint64_t nanoseconds = frame_number(&frame);
    entry->modified_seconds = seconds < earliest ? earliest : MIN(seconds, latest);
    entry->modified_nanoseconds = seconds == entry->modified_seconds ? (int32_t)(nanoseconds % 1000000000) : 0;
    entry->uid = (uint32_t)frame_number(&frame);
    entry->gid = (uint32_t)frame_number(&frame);
    entry->target = frame_text(&frame);
    entry->metadata = frame_text(&frame);
    return frame_says(&frame, CHANNEL_ENTRY) && frame_complete(&frame) && entry->size <= INT64_MAX &&
           strlen(entry->target) < PATH_MAX;
}

int files_await_read(struct channel *read, sandpool_entry *entry, sandpool_error **error)
{
    struct frame frame;
    TRY(channel_receive(read, &frame, error));
    if (read_entry(frame, entry))
        return 0;
    int failure = channel_read_finish(read, frame, NULL, error);
    return failure ? failure : channel_fail_protocol(read, error);
}

int files_stat(const struct access *access, const char *path, bool follows, sandpool_entry_fn *found, void *context,
               sandpool_error **error)
{
    AUTO(channel_close_p) struct channel *channel = NULL;
    sandpool_entry entry;
    TRY(ask(access, (struct question){CHANNEL_STAT, path, NULL, 1, .numbers = {follows}}, &channel, error));
    TRY(files_fail(access->profile, "find", path, files_await_read(channel, &entry, error), error));
    entry.path = path;
    found(context, &entry);
    return 0;
}

/* The most that it can take once it is escaped. */
static uint64_t size_as_text(const char *text)
{
    uint64_t size = 0;
    for (; *text; text++)
        size += *text >= ' ' && *text < 0x7F && !strchr("\"\\", *text) ? 1 : 6;
    return size;
}

int files_list(const struct access *access, struct listing_order order, sandpool_entry_fn *found, void *context,
               uint64_t *left_out, sandpool_error **error)
{
    enum { MOST_BYTES = 32 << 20, MOST_TEXT = 16 << 20 };
    AUTO(channel_close_p) struct channel *channel = NULL;
    TRY(ask(access,
            (struct question){CHANNEL_LIST, order.path, NULL, 3,
                              .numbers = {(uint64_t)order.depth, order.most, order.only_files}},
            &channel, error));
    for (uint64_t count = 0, bytes = 0, text = 0, dropped = 0;; count++) {
        struct frame frame;
        sandpool_entry entry;
        TRY(channel_receive(channel, &frame, error));
        if (frame_says(&frame, CHANNEL_FINISHED)) {
            TRY(files_fail(access->profile, "list", order.path, channel_read_finish(channel, frame, left_out, error),
                           error));
            *left_out += dropped;
            return 0;
        }
        if (count == order.most || (bytes += frame.size) > MOST_BYTES || !read_entry(frame, &entry) ||
            !path_stays_inside(entry.path))
            return channel_fail_protocol(channel, error);
        text += size_as_text(entry.path) + size_as_text(entry.target) + size_as_text(entry.metadata);
        if (order.is_for_text && text > MOST_TEXT)
            dropped++;
        else
            found(context, &entry);
    }
}

int files_make_folder(const struct access *access, const char *path, unsigned mode, struct channel **change,
                      sandpool_error **error)
{
    return ask(access, (struct question){CHANNEL_MAKE_FOLDER, path, NULL, 1, .numbers = {mode}}, change, error);
}

int files_make_link(const struct access *access, const char *path, const char *target, bool is_hard,
                    struct channel **change, sandpool_error **error)
{
    return ask(access, (struct question){CHANNEL_MAKE_LINK, path, target, 1, .numbers = {is_hard}}, change, error);
}

int files_move(const struct access *access, const char *from, const char *to, struct channel **change,
               sandpool_error **error)
{
    return ask(access, (struct question){CHANNEL_MOVE, from, .other = to}, change, error);
}

int files_remove(const struct access *access, const char *path, bool recursive, struct channel **change,
                 sandpool_error **error)
{
    return ask(access, (struct question){CHANNEL_REMOVE, path, NULL, 1, .numbers = {recursive}}, change, error);
}

int files_await(struct channel *change, sandpool_error **error)
{
    struct frame frame;
    TRY(channel_receive(change, &frame, error));
    return channel_read_finish(change, frame, NULL, error);
}

int files_begin_write(const struct access *access, struct write_order order, struct channel **write,
                      sandpool_error **error)
{
    return ask(access,
               (struct question){CHANNEL_WRITE, order.path, NULL, 3,
                                 .numbers = {order.mode, (uint64_t)order.modified, order.keeps_mode},
                                 .last = order.metadata ? order.metadata : ""},
               write, error);
}

int files_write(struct channel *write, const char *bytes, size_t size, sandpool_error **error)
{
    for (size_t at = 0; at < size; at += FRAME_CHUNK) {
        struct frame frame;
        TRY(channel_await(write, CHANNEL_WRITER, error));
        int taken = channel_take(write, &frame, error);
        int failure = taken > 0 ? channel_read_finish(write, frame, NULL, error) : taken;
        if (taken != 0)
            return failure ? failure : channel_fail_protocol(write, error);
        TRY(channel_send(write, CHANNEL_DATA, bytes + at, MIN(size - at, FRAME_CHUNK), error));
    }
    return 0;
}

int files_end_write(struct channel *write, sandpool_error **error)
{
    return channel_send(write, CHANNEL_END, "", 0, error);
}

int files_begin_read(const struct access *access, const char *path, uint64_t offset, uint64_t length,
                     struct channel **read, sandpool_error **error)
{
    return ask(access, (struct question){CHANNEL_READ, path, NULL, 2, .numbers = {offset, length}}, read, error);
}
