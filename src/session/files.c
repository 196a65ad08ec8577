#include "session/files.h"

#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "sandbox/files.h"
#include "session/find.h"
#include "session/records.h"
#include "session/streams.h"

#include <limits.h>
#include <sys/param.h>

enum { WATCH_WINDOW = 16 << 10 };

int session_check_path(const char *path, sandpool_error **error)
{
    if (*path == '/' && strlen(path) >= PATH_MAX)
        return fail(error, SANDPOOL_E_LIMIT, "a path may have at most %d bytes", PATH_MAX - 1);
    if (*path && *path != '/' && !path_stays_inside(path))
        return fail(error, SANDPOOL_E_INVALID,
                    "'%.200s' is not a name inside the workspace; use a relative path with no '..', or an absolute one",
                    path);
    return 0;
}

int session_check_relative_path(const char *path, sandpool_error **error)
{
    return path_stays_inside(path)
               ? 0
               : fail(error, SANDPOOL_E_INVALID, "'%.200s' is not a name inside the workspace", path);
}

static int find_for(const struct caller *caller, const char *path, struct session **session, sandpool_error **error)
{
    TRY(session_check_path(path, error));
    return session_find(caller, session, error);
}

uint64_t session_most_bytes(const struct profile *profile, const char *path)
{
    uint64_t most = (uint64_t)profile->limits.workspace;
    struct tmpfs other;
    for (size_t i = 1; *path == '/' && profile_writable(profile, i, &other); i++)
        most += (uint64_t)other.size;
    return most;
}

int session_stat(const struct caller *caller, const char *path, sandpool_entry_fn *found, void *context,
                 sandpool_error **error)
{
    AUTO(session_release_p) struct session *session = NULL;
    TRY(find_for(caller, path, &session, error));
    return files_stat(&session->access, path, false, found, context, error);
}

int session_stat_target(const struct caller *caller, const char *path, sandpool_entry_fn *found, void *context,
                        sandpool_error **error)
{
    AUTO(session_release_p) struct session *session = NULL;
    TRY(find_for(caller, path, &session, error));
    return files_stat(&session->access, path, true, found, context, error);
}

int session_list(const struct caller *caller, const char *path, int64_t depth, sandpool_entry_fn *found, void *context,
                 bool *is_whole, sandpool_error **error)
{
    AUTO(session_release_p) struct session *session = NULL;
    uint64_t left_out = 0;
    if (depth < 1 || depth > FILES_MAX_DEPTH)
        return fail(error, SANDPOOL_E_INVALID, "the depth of a listing is from 1 to %d", FILES_MAX_DEPTH);
    TRY(find_for(caller, path, &session, error));
    TRY(files_list(&session->access,
                   (struct listing_order){path, (int)depth, .most = SANDPOOL_MAX_FILES, .is_for_text = true}, found,
                   context, &left_out, error));
    *is_whole = left_out == 0;
    return 0;
}

int session_list_files(const struct caller *caller, sandpool_entry_fn *found, void *context, uint64_t *left_out,
                       sandpool_error **error)
{
    AUTO(session_release_p) struct session *session = NULL;
    TRY(session_find(caller, &session, error));
    return files_list(&session->access, (struct listing_order){"", INT_MAX, SANDPOOL_MAX_FILES, true, true}, found,
                      context, left_out, error);
}

static struct session_record record_of(const char *action, const struct session *session, const char *path)
{
    return (struct session_record){action, session ? session->id.text : NULL, .path = path};
}

static int open_read(struct session *session, const char *path, struct file_range *range, sandpool_channel **stream,
                     sandpool_error **error)
{
    const struct profile *profile = session->access.profile;
    AUTO(channel_close_p) struct channel *channel = NULL;
    sandpool_entry entry;
    TRY(files_begin_read(&session->access, path, range->offset, range->length, &channel, error));
    int failure = files_await_read(channel, &entry, error);
    if (*path != '/' && (failure == EISDIR || failure == ELOOP || failure == ENXIO))
        return fail_named(error, SANDPOOL_E_NOT_FOUND, failure == EISDIR ? "is_a_folder" : "not_a_file",
                          "the workspace has no file %s: that is %s", path,
                          failure == EISDIR  ? "a folder"
                          : failure == ELOOP ? "a link, which only an absolute path follows"
                                             : "a pipe, a socket or a device");
    TRY(files_fail(profile, "read", path, failure, error));
    range->file_size = entry.size;
    range->length = MIN(range->length, entry.size - MIN(range->offset, entry.size));
    /* A file with holes can be of any size. */
    if (range->length > session_most_bytes(profile, path))
        return fail(error, SANDPOOL_E_LIMIT, "%s is larger than %s, which is the most for one read; read it in ranges",
                    path, show_size((int64_t)session_most_bytes(profile, path)).text);
    return stream_new(session, &channel, CHANNEL_READ, range->length, stream, error);
}

int session_read(const struct caller *caller, const char *path, struct file_range *range, sandpool_channel **stream,
                 sandpool_error **error)
{
    AUTO(session_release_p) struct session *session = NULL;
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    int result = find_for(caller, path, &session, &cause);
    result = result < 0 ? result : open_read(session, path, range, stream, &cause);
    return record_outcome(caller, record_of("read", session, path), result, &cause, error);
}

/* For a change that was asked for with this result. */
static int conclude(const struct caller *caller, struct session *session, struct session_record record, int result,
                    struct channel *change, sandpool_error **cause, sandpool_error **error)
{
    int failure = result == 0 ? files_await(change, cause) : result;
    if (failure == EISDIR && record.to)
        result = fail_named(cause, SANDPOOL_E_INVALID, "is_a_folder",
                            "cannot move %s: %s is a folder; give the new path in full", record.path, record.to);
    else if (failure == EBUSY)
        result = fail(cause, SANDPOOL_E_INVALID,
                      "cannot %s the workspace itself, or another mounted folder; name what is in it", record.action);
    else if (result == 0)
        result = files_fail(session->access.profile, record.action, record.path, failure, cause);
    return record_outcome(caller, record, result, cause, error);
}

int session_make_folder(const struct caller *caller, const char *path, sandpool_error **error)
{
    AUTO(session_release_p) struct session *session = NULL;
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    AUTO(channel_close_p) struct channel *change = NULL;
    int result = find_for(caller, path, &session, &cause);
    result = result < 0 ? result : files_make_folder(&session->access, path, 0755, &change, &cause);
    return conclude(caller, session, record_of("make", session, path), result, change, &cause, error);
}

int session_move(const struct caller *caller, const char *from, const char *to, sandpool_error **error)
{
    AUTO(session_release_p) struct session *session = NULL;
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    AUTO(channel_close_p) struct channel *change = NULL;
    int result = session_check_path(to, &cause);
    result = result < 0 ? result : find_for(caller, from, &session, &cause);
    result = result < 0 ? result : files_move(&session->access, from, to, &change, &cause);
    struct session_record record = record_of("move", session, from);
    record.to = to;
    return conclude(caller, session, record, result, change, &cause, error);
}

int session_remove(const struct caller *caller, const char *path, bool recursive, sandpool_error **error)
{
    AUTO(session_release_p) struct session *session = NULL;
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    AUTO(channel_close_p) struct channel *change = NULL;
    int result = find_for(caller, path, &session, &cause);
    result = result < 0 ? result : files_remove(&session->access, path, recursive, &change, &cause);
    return conclude(caller, session, record_of("delete", session, path), result, change, &cause, error);
}

static int open_watch(struct session *session, const char *path, bool recursive, sandpool_channel **stream,
                      sandpool_error **error)
{
    AUTO(buffer_free) struct buffer request = {0};
    AUTO(channel_close_p) struct channel *channel = NULL;
    size_t start = word_begin(&request, CHANNEL_WATCH);
    frame_add_text(&request, path);
    frame_add_number(&request, recursive);
    frame_end(&request, start);
    TRY(channel_open(&session->access, &request, WATCH_WINDOW, &channel, error));
    int failure = stream_await_ready(channel, &(uint64_t){0}, error);
    if (failure == ENOSPC || failure == EMFILE)
        return fail(error, SANDPOOL_E_LIMIT,
                    "cannot watch %s: a session watches at most 4,096 folders, within the host's fs.inotify limits",
                    path);
    TRY(files_fail(session->access.profile, "watch", path, failure, error));
    return stream_new(session, &channel, CHANNEL_WATCH, 0, stream, error);
}

int session_watch(const struct caller *caller, const char *path, bool recursive, sandpool_channel **stream,
                  sandpool_error **error)
{
    AUTO(session_release_p) struct session *session = NULL;
    TRY(find_for(caller, path, &session, error));
    return open_watch(session, path, recursive, stream, error);
}

static int check_size(const struct upload *upload, uint64_t size, sandpool_error **error)
{
    const struct profile *profile = upload->session->access.profile;
    return files_fail(profile, "write", upload->path, size > session_most_bytes(profile, upload->path) ? EFBIG : 0,
                      error);
}

/* The record of an upload is written before its file gets its name, so a failure needs one of its own. */
static int record_if_failed(const struct upload *upload, const char *path, int result, sandpool_error **cause,
                            sandpool_error **error)
{
    if (result < 0)
        record_outcome(&upload->caller, record_of("upload", upload->session, path), result, cause, error);
    return MIN(result, 0);
}

static int open_upload(const struct caller *caller, const char *path, unsigned mode, uint64_t size,
                       struct upload *upload, sandpool_error **error)
{
    if (!*path)
        return fail(error, SANDPOOL_E_INVALID, "a file needs a name");
    TRY(find_for(caller, path, &upload->session, error));
    if (!(upload->path = strdup(path)))
        return fail_memory(error);
    TRY(check_size(upload, size, error));
    return files_begin_write(&upload->session->access,
                             (struct write_order){path, mode, 0, upload->keeps_mode, upload->metadata},
                             &upload->channel, error);
}

int upload_begin(const struct caller *caller, const char *path, unsigned mode, uint64_t size, struct upload *upload,
                 sandpool_error **error)
{
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    upload->caller = *caller;
    return record_if_failed(upload, path, open_upload(caller, path, mode, size, upload, &cause), &cause, error);
}

static int send_piece(struct upload *upload, const void *bytes, size_t size, sandpool_error **error)
{
    TRY(check_size(upload, upload->size += size, error));
    return files_fail(upload->session->access.profile, "write", upload->path,
                      files_write(upload->channel, bytes, size, error), error);
}

int upload_write(struct upload *upload, const void *bytes, size_t size, sandpool_error **error)
{
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    return record_if_failed(upload, upload->path, send_piece(upload, bytes, size, &cause), &cause, error);
}

static int name_file(struct upload *upload, sandpool_error **error)
{
    TRY(record_upload(&upload->caller, upload->session->id.text, upload->path, upload->size, error));
    TRY(files_end_write(upload->channel, error));
    return files_fail(upload->session->access.profile, "write", upload->path, files_await(upload->channel, error),
                      error);
}

int upload_end(struct upload *upload, sandpool_error **error)
{
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    return record_if_failed(upload, upload->path, name_file(upload, &cause), &cause, error);
}

void upload_free(struct upload *upload)
{
    channel_close(upload->channel);
    session_release(upload->session);
    free(upload->path);
    *upload = (struct upload){0};
}

int session_write(const struct caller *caller, const char *path, unsigned mode, const void *bytes, size_t size,
                  sandpool_error **error)
{
    AUTO(upload_free) struct upload upload = {0};
    TRY(upload_begin(caller, path, mode, size, &upload, error));
    TRY(upload_write(&upload, bytes, size, error));
    return upload_end(&upload, error);
}
