#include "pool/transfers.h"

#include "base/files.h"
#include "base/units.h"

#include <string.h>
#include <sys/param.h>

static void ask(struct sandbox *sandbox, enum frame_type type, const char *path, const uint64_t *number)
{
    struct buffer *out = &sandbox->conversation.outbox;
    size_t start = frame_begin(out, type);
    if (path)
        frame_add_text(out, path);
    if (number)
        frame_add_number(out, *number);
    frame_end(out, start);
    conversation_allow(&sandbox->conversation, SANDBOX_PATIENCE_MS);
}

static int fail_transfer(const struct sandbox *sandbox, const char *action, const char *path, int failure,
                         sandpool_error **error)
{
    if (failure == ENOSPC || failure == EFBIG)
        return fail(error, SANDPOOL_E_LIMIT,
                    "%s does not fit in the workspace of %s; send less, or raise limits.workspace", path,
                    show_size(sandbox->profile->limits.workspace).text);
    if (failure == ENOENT)
        return fail(error, SANDPOOL_E_NOT_FOUND, "the workspace has no file %s", path);
    return failure > 0 ? fail(error, SANDPOOL_E_INVALID, "cannot %s %s: %s", action, path, strerror(failure)) : failure;
}

void upload_begin(struct sandbox *sandbox, const char *path, bool executable)
{
    ask(sandbox, FRAME_PUT, path, &(uint64_t){executable});
}

int upload_write(struct sandbox *sandbox, const char *bytes, size_t size, sandpool_error **error)
{
    return conversation_send_data(&sandbox->conversation, bytes, size, SANDBOX_PATIENCE_MS, error);
}

int upload_end(struct sandbox *sandbox, const char *path, sandpool_error **error)
{
    ask(sandbox, FRAME_END, NULL, NULL);
    return fail_transfer(sandbox, "write", path, conversation_receive_done(&sandbox->conversation, -1, error), error);
}

void upload_abandon(struct sandbox *sandbox)
{
    if (sandbox->conversation.broken)
        return;
    ask(sandbox, FRAME_CANCEL, NULL, NULL);
    conversation_receive_done(&sandbox->conversation, -1, NULL);
}

int download_begin(struct sandbox *sandbox, const char *path, struct download *download, sandpool_error **error)
{
    struct conversation *conversation = &sandbox->conversation;
    uint64_t most = (uint64_t)sandbox->profile->limits.workspace;
    struct frame frame;
    ask(sandbox, FRAME_GET, path, &most);
    TRY(conversation_receive(conversation, -1, &frame, error));
    if (frame.type == FRAME_DONE) {
        int failure = conversation_read_done(conversation, frame, error);
        return failure ? fail_transfer(sandbox, "read", path, failure, error)
                       : conversation_fail_protocol(conversation, error);
    }
    frame_text(&frame);
    uint64_t size = frame_number(&frame);
    if (frame.type != FRAME_FILE || !frame_complete(&frame) || size > most)
        return conversation_fail_protocol(conversation, error);
    *download = (struct download){.sandbox = sandbox, .size = size, .left = size};
    return 0;
}

static int next_piece(struct download *download, sandpool_error **error)
{
    struct sandbox *sandbox = TAKE(download->sandbox);
    struct frame piece;
    conversation_allow(&sandbox->conversation, SANDBOX_PATIENCE_MS);
    TRY(conversation_receive(&sandbox->conversation, -1, &piece, error));
    if (piece.type == FRAME_END)
        return 0;
    if (piece.type != FRAME_DATA || piece.size == 0 || piece.size > download->left)
        return conversation_fail_protocol(&sandbox->conversation, error);
    download->left -= piece.size;
    download->piece = piece;
    download->sandbox = sandbox;
    return 0;
}

ssize_t download_read(struct download *download, char *bytes, size_t size, sandpool_error **error)
{
    if (download->sandbox && download->piece.size == 0)
        TRY(next_piece(download, error));
    size = MIN(size, download->piece.size);
    if (size == 0)
        return 0;
    memcpy(bytes, download->piece.bytes, size);
    download->piece.bytes += size;
    download->piece.size -= size;
    return (ssize_t)size;
}

void download_end(struct download *download)
{
    while (download->sandbox)
        next_piece(download, NULL);
}

int transfer_delete(struct sandbox *sandbox, const char *path, sandpool_error **error)
{
    ask(sandbox, FRAME_DELETE, path, NULL);
    return fail_transfer(sandbox, "delete", path, conversation_receive_done(&sandbox->conversation, -1, error), error);
}

static bool read_entry(struct frame frame, struct listed_file *file)
{
    const int64_t earliest = -62135596800;
    const int64_t latest = 253402300799;
    file->path = frame_text(&frame);
    file->size = frame_number(&frame);
    int64_t seconds = (int64_t)frame_number(&frame);
    uint64_t nanoseconds = frame_number(&frame);
    bool is_in_range = seconds >= earliest && seconds <= latest;
    file->modified = is_in_range ? (struct timespec){seconds, (long)nanoseconds}
                                 : (struct timespec){.tv_sec = seconds < earliest ? earliest : latest};
    return frame.type == FRAME_ENTRY && frame_complete(&frame) && path_stays_inside(file->path) &&
           file->size <= INT64_MAX && nanoseconds < 1000000000;
}

/* Gives how many it found. */
static int list(struct sandbox *sandbox, const char *only, listed_fn *found, void *context, uint64_t *left_out,
                sandpool_error **error)
{
    struct conversation *conversation = &sandbox->conversation;
    int most = *only ? 1 : SANDPOOL_MAX_FILES;
    ask(sandbox, FRAME_LIST, only, &(uint64_t){(uint64_t)most});
    for (int files = 0;; files++) {
        struct frame frame;
        struct listed_file file;
        TRY(conversation_receive(conversation, -1, &frame, error));
        if (frame.type == FRAME_COLLECTED) {
            *left_out = frame_number(&frame);
            return frame_complete(&frame) && *left_out <= INT64_MAX ? files
                                                                    : conversation_fail_protocol(conversation, error);
        }
        if (files == most || !read_entry(frame, &file) || (*only && strcmp(file.path, only) != 0))
            return conversation_fail_protocol(conversation, error);
        found(context, &file);
    }
}

int transfer_list(struct sandbox *sandbox, listed_fn *found, void *context, uint64_t *left_out, sandpool_error **error)
{
    TRY(list(sandbox, "", found, context, left_out, error));
    return 0;
}

int transfer_describe(struct sandbox *sandbox, const char *path, listed_fn *found, void *context,
                      sandpool_error **error)
{
    int count = path_stays_inside(path) ? list(sandbox, path, found, context, &(uint64_t){0}, error) : 0;
    TRY(count);
    return fail_transfer(sandbox, "find", path, count ? 0 : ENOENT, error);
}
