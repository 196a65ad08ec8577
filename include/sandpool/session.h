/* A session's files, processes and ports. All of this needs a warm pool, and works while a run is under way.
 * docs/sessions.md explains each part, and states the limits.
 *
 * `session` is a session's id or its name. A relative path lies in the workspace, with no ".." and no link in it, and
 * "" is the workspace itself. An absolute path is looked up as the sandbox's code would look it up. Structs that the
 * library fills may gain members at their end, so do not copy or allocate them. */
#ifndef SANDPOOL_SESSION_H
#define SANDPOOL_SESSION_H

#include <sandpool/pool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Opens a session with the request's profile and variables, and what these three set. While a session of that name is
 * open, its id is given again. */
int sandpool_session_open_with(sandpool_pool *pool, const sandpool_request *request, char id[SANDPOOL_SESSION_ID_SIZE],
                               sandpool_error **error);
int sandpool_request_set_session_name(sandpool_request *request, const char *name, sandpool_error **error);
int sandpool_request_set_session_idle(sandpool_request *request, double seconds, sandpool_error **error);
int sandpool_request_add_session_label(sandpool_request *request, const char *name, const char *value,
                                       sandpool_error **error);
/* Makes the session's Python blocks share one interpreter. */
void sandpool_request_make_stateful(sandpool_request *request);

/* Runs the request's blocks as cells of its session's lasting interpreter for "python", "javascript", "typescript" or
 * "bash". */
int sandpool_request_set_context(sandpool_request *request, const char *context, sandpool_error **error);

/* Ends the session's current run. */
int sandpool_session_cancel(sandpool_pool *pool, const char *session, sandpool_error **error);
/* Ends that and every process, and keeps the files. */
int sandpool_session_restart(sandpool_pool *pool, const char *session, sandpool_error **error);

/* Durable sessions, which outlive their sandbox and their pool: docs/durable.md explains them. Any call on a paused or
 * parked one wakes it, and closing the pool parks them. */

/* For sandpool_session_open_with. The second has the session start from a snapshot, by its id or its name. */
void sandpool_request_make_durable(sandpool_request *request);
int sandpool_request_set_snapshot(sandpool_request *request, const char *snapshot, sandpool_error **error);

/* Each makes the session durable and saves it, once its runs are done. A pause also stops its processes, and parking
 * ends them and gives the sandbox back. */
int sandpool_session_checkpoint(sandpool_pool *pool, const char *session, sandpool_error **error);
int sandpool_session_pause(sandpool_pool *pool, const char *session, sandpool_error **error);
int sandpool_session_park(sandpool_pool *pool, const char *session, sandpool_error **error);
int sandpool_session_resume(sandpool_pool *pool, const char *session, sandpool_error **error);

/* Keeps its files and variables as they are now, until the snapshot is deleted. `name` may be NULL. */
int sandpool_session_snapshot(sandpool_pool *pool, const char *session, const char *name,
                              char id[SANDPOOL_SESSION_ID_SIZE], sandpool_error **error);
int sandpool_snapshot_delete(sandpool_pool *pool, const char *snapshot, sandpool_error **error);

/* Opens from 1 to 100 sessions with copies of those: all of them, or none. */
int sandpool_session_fork(sandpool_pool *pool, const char *session, size_t count, char ids[][SANDPOOL_SESSION_ID_SIZE],
                          sandpool_error **error);

/* Writes them to `fd`, not encrypted, and opens a durable session from such a file as sandpool_session_open_with does.
 */
int sandpool_session_export(sandpool_pool *pool, const char *session, int fd, sandpool_error **error);
int sandpool_session_import(sandpool_pool *pool, const sandpool_request *request, int fd,
                            char id[SANDPOOL_SESSION_ID_SIZE], sandpool_error **error);

/* Channels. One carries a file's bytes, a folder's changes, a process's streams or a TCP connection. One thread may
 * read it while another writes. Close every channel before its pool. */

typedef struct sandpool_channel sandpool_channel;

typedef enum sandpool_event_kind {
    SANDPOOL_EVENT_NONE,   /* the time to wait has passed */
    SANDPOOL_EVENT_STDOUT, /* also all that a terminal shows */
    SANDPOOL_EVENT_STDERR,
    SANDPOOL_EVENT_DATA,     /* of a file or a connection */
    SANDPOOL_EVENT_DATA_END, /* the server has closed its sending half */
    SANDPOOL_EVENT_CHANGE,
    SANDPOOL_EVENT_EXIT,
    SANDPOOL_EVENT_END, /* nothing follows */
} sandpool_event_kind;

typedef enum sandpool_change {
    SANDPOOL_CHANGE_CREATE, /* also the new name of what was moved */
    SANDPOOL_CHANGE_WRITE,
    SANDPOOL_CHANGE_REMOVE,
    SANDPOOL_CHANGE_RENAME, /* the old name */
    SANDPOOL_CHANGE_CHMOD,
    SANDPOOL_CHANGE_OVERFLOW, /* some changes were lost, since they came faster than they were read */
} sandpool_change;

typedef struct sandpool_exit {
    sandpool_status status; /* OK, FAILED, TIMEOUT, CANCELLED or OUT_OF_MEMORY; ERROR if the session ended first */
    int code;               /* 128 and its number for a signal */
    int signal;             /* or 0 */
} sandpool_exit;

typedef struct sandpool_event {
    sandpool_event_kind kind;
    const void *bytes;
    size_t size;
    uint64_t position; /* of those bytes in a process's output, counting both streams */
    sandpool_change change;
    const char *path; /* from the watched folder */
    sandpool_exit exit;
} sandpool_event;

/* The event lasts until the next read. Negative seconds wait for ever. */
int sandpool_channel_read(sandpool_channel *channel, double seconds, const sandpool_event **event,
                          sandpool_error **error);

/* To a process's stdin, or to a connection. It waits while the other end does not read. */
int sandpool_channel_write(sandpool_channel *channel, const void *bytes, size_t size, sandpool_error **error);
int sandpool_channel_end_input(sandpool_channel *channel, sandpool_error **error);

/* A process lives on. */
void sandpool_channel_close(sandpool_channel *channel);

/* Files. */

typedef struct sandpool_entry {
    const char *path; /* in a listing, from the listed folder */
    uint32_t mode;    /* as st_mode, with the kind of file */
    uint64_t size;
    int64_t modified_seconds; /* since 1970; code can set any, and this is held to the years 1 to 9999 */
    int32_t modified_nanoseconds;
    uint32_t uid, gid;
    const char *target;   /* of a link, or "" */
    const char *metadata; /* that an E2B client gave with the upload, as lines of NAME:value, or "" */
} sandpool_entry;

/* The entry lasts for the call. */
typedef void sandpool_entry_fn(void *context, const sandpool_entry *entry);

/* Of a link itself, where the path ends in one. */
int sandpool_session_stat(sandpool_pool *pool, const char *session, const char *path, sandpool_entry_fn *found,
                          void *context, sandpool_error **error);

/* A depth of 1 is the folder's own entries. `is_whole`, which may be NULL, tells whether none was left out. */
int sandpool_session_list(sandpool_pool *pool, const char *session, const char *path, int depth,
                          sandpool_entry_fn *found, void *context, bool *is_whole, sandpool_error **error);

/* Up to `length` bytes from `offset` on; UINT64_MAX reads to the end. */
int sandpool_session_read(sandpool_pool *pool, const char *session, const char *path, uint64_t offset, uint64_t length,
                          sandpool_channel **channel, sandpool_error **error);

/* These three make the folders above. A write that fails keeps the earlier file. */
int sandpool_session_write(sandpool_pool *pool, const char *session, const char *path, const void *bytes, size_t size,
                           unsigned mode, sandpool_error **error);
int sandpool_session_make_folder(sandpool_pool *pool, const char *session, const char *path, sandpool_error **error);
int sandpool_session_move(sandpool_pool *pool, const char *session, const char *from, const char *to,
                          sandpool_error **error);

/* A folder must be empty, unless `recursive`. */
int sandpool_session_remove(sandpool_pool *pool, const char *session, const char *path, bool recursive,
                            sandpool_error **error);

/* A folder's contents as a tar, written to or read from `fd`. One that is read may be compressed with gzip. */
int sandpool_session_pack(sandpool_pool *pool, const char *session, const char *path, int fd, sandpool_error **error);
int sandpool_session_unpack(sandpool_pool *pool, const char *session, const char *path, int fd, sandpool_error **error);

/* Every change from the return of this call on is reported. */
int sandpool_session_watch(sandpool_pool *pool, const char *session, const char *path, bool recursive,
                           sandpool_channel **channel, sandpool_error **error);

/* Connects to a TCP server on the sandbox's loopback. */
int sandpool_session_connect(sandpool_pool *pool, const char *session, unsigned port, sandpool_channel **channel,
                             sandpool_error **error);

/* Processes. Each has a number in its session, from 1. */

typedef struct sandpool_process {
    uint64_t number;
    int pid;             /* inside the sandbox */
    const char *command; /* as a shell line */
    const char *cwd;     /* as it was given, or "" */
    bool has_terminal, is_running;
    sandpool_exit exit; /* once it is not running */
} sandpool_process;

typedef void sandpool_process_fn(void *context, const sandpool_process *process);

/* A process is one of these two. `argv` ends with NULL, and the line is for bash, or else sh. */
int sandpool_request_set_argv(sandpool_request *request, const char *const *argv, sandpool_error **error);
int sandpool_request_set_shell_line(sandpool_request *request, const char *line, sandpool_error **error);
int sandpool_request_set_terminal(sandpool_request *request, unsigned rows, unsigned columns, sandpool_error **error);
/* Without this or a terminal, a process's stdin is empty. */
void sandpool_request_open_stdin(sandpool_request *request);

/* Starts the request's command in its session, with its cwd, variables and timeout, once policy has passed it and the
 * audit log has it. `channel`, unless it is NULL, gets all its output from the first byte. */
int sandpool_process_start(sandpool_pool *pool, const sandpool_request *request, uint64_t *number,
                           sandpool_channel **channel, sandpool_error **error);

/* Those that run, and the last that have ended. */
int sandpool_process_list(sandpool_pool *pool, const char *session, sandpool_process_fn *found, void *context,
                          sandpool_error **error);

/* Gives the output from `position` on, or from the oldest that is still kept, and then the exit. A position that the
 * output has not reached yet is waited for, and UINT64_MAX stands for the output's present end. */
int sandpool_process_attach(sandpool_pool *pool, const char *session, uint64_t number, uint64_t position,
                            sandpool_channel **channel, sandpool_error **error);

/* Calls `found` once it has exited, or after `seconds` unless that is negative. */
int sandpool_process_wait(sandpool_pool *pool, const char *session, uint64_t number, double seconds,
                          sandpool_process_fn *found, void *context, sandpool_error **error);

/* To its process group. */
int sandpool_process_signal(sandpool_pool *pool, const char *session, uint64_t number, int signal,
                            sandpool_error **error);
int sandpool_process_resize(sandpool_pool *pool, const char *session, uint64_t number, unsigned rows, unsigned columns,
                            sandpool_error **error);

/* Ends it and all that descends from it, with SIGTERM and after 2 seconds with SIGKILL, and waits for that. */
int sandpool_process_terminate(sandpool_pool *pool, const char *session, uint64_t number, sandpool_error **error);

#ifdef __cplusplus
}
#endif

#endif
