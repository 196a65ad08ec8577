/* A session's files. None of this waits for a run. Paths are as the caller wrote them, and are checked here.
 * What reads or changes a file leaves an audit record. */
#pragma once

#include "session/caller.h"

#include <sandpool/session.h>

int session_stat(const struct caller *caller, const char *path, sandpool_entry_fn *found, void *context,
                 sandpool_error **error);

/* Of where an absolute path leads, links and all. The entry's target is the path of that. */
int session_stat_target(const struct caller *caller, const char *path, sandpool_entry_fn *found, void *context,
                        sandpool_error **error);

/* Up to SANDPOOL_MAX_FILES entries. */
int session_list(const struct caller *caller, const char *path, int64_t depth, sandpool_entry_fn *found, void *context,
                 bool *is_whole, sandpool_error **error);

/* As many of the workspace's regular files, at any depth, and how many more there are. */
int session_list_files(const struct caller *caller, sandpool_entry_fn *found, void *context, uint64_t *left_out,
                       sandpool_error **error);

struct file_range {
    uint64_t offset, length; /* UINT64_MAX reads to the end */
    uint64_t file_size;      /* is filled in, and `length` is cut to what will come */
};

int session_read(const struct caller *caller, const char *path, struct file_range *range, sandpool_channel **stream,
                 sandpool_error **error);

int session_make_folder(const struct caller *caller, const char *path, sandpool_error **error);
int session_move(const struct caller *caller, const char *from, const char *to, sandpool_error **error);
int session_remove(const struct caller *caller, const char *path, bool recursive, sandpool_error **error);
int session_watch(const struct caller *caller, const char *path, bool recursive, sandpool_channel **stream,
                  sandpool_error **error);

/* A file on its way in. One that is freed before its end leaves any earlier file as it was. Start with one that is
 * zeroed but for its first two members. */
struct upload {
    bool keeps_mode;      /* of a file that it replaces */
    const char *metadata; /* as in sandpool_entry; may be NULL */
    struct caller caller;
    struct session *session;
    struct channel *channel;
    char *path;
    uint64_t size;
};

/* `size` is what has been announced, or 0. */
int upload_begin(const struct caller *caller, const char *path, unsigned mode, uint64_t size, struct upload *upload,
                 sandpool_error **error);
int upload_write(struct upload *upload, const void *bytes, size_t size, sandpool_error **error);
int upload_end(struct upload *upload, sandpool_error **error);
void upload_free(struct upload *upload);

int session_write(const struct caller *caller, const char *path, unsigned mode, const void *bytes, size_t size,
                  sandpool_error **error);

/* For a front that wants to refuse a path before it opens a session. */
int session_check_path(const char *path, sandpool_error **error);

/* The same for a protocol that has only the files of the workspace. */
int session_check_relative_path(const char *path, sandpool_error **error);

/* For this folder: the most that one transfer to or from that place may hold. */
uint64_t session_most_bytes(const struct profile *profile, const char *path);
