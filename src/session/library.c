/* The public functions for sessions, which only say that the owner calls. */
#include "base/clock.h"
#include "session/archives.h"
#include "session/copies.h"
#include "session/durable.h"
#include "session/files.h"
#include "session/processes.h"
#include "session/sessions.h"
#include "session/snapshots.h"
#include "session/streams.h"

#include <string.h>

#define OWNER (&(struct caller){pool, NULL, session, -1, NULL, "library"})

int sandpool_session_open(sandpool_pool *pool, const char *profile, char id[SANDPOOL_SESSION_ID_SIZE],
                          sandpool_error **error)
{
    const char *session = NULL;
    struct id made;
    TRY(session_open(OWNER, (struct session_options){.profile = profile}, &made, error));
    memcpy(id, made.text, sizeof made.text);
    return 0;
}

int sandpool_session_close(sandpool_pool *pool, const char *id, sandpool_error **error)
{
    const char *session = id;
    return session_close(OWNER, error);
}

int sandpool_session_cancel(sandpool_pool *pool, const char *session, sandpool_error **error)
{
    return session_cancel(OWNER, error);
}

int sandpool_session_restart(sandpool_pool *pool, const char *session, sandpool_error **error)
{
    return session_restart(OWNER, error);
}

int sandpool_session_checkpoint(sandpool_pool *pool, const char *session, sandpool_error **error)
{
    TRY(session_checkpoint(OWNER, error));
    return 0;
}

int sandpool_session_pause(sandpool_pool *pool, const char *session, sandpool_error **error)
{
    TRY(session_pause(OWNER, false, error));
    return 0;
}

int sandpool_session_park(sandpool_pool *pool, const char *session, sandpool_error **error)
{
    return session_park_now(OWNER, error);
}

int sandpool_session_resume(sandpool_pool *pool, const char *session, sandpool_error **error)
{
    TRY(session_resume(OWNER, error));
    return 0;
}

int sandpool_session_snapshot(sandpool_pool *pool, const char *session, const char *name,
                              char id[SANDPOOL_SESSION_ID_SIZE], sandpool_error **error)
{
    struct id made;
    TRY(snapshot_create(OWNER, (struct snapshot_order){.name = name}, &made, error));
    memcpy(id, made.text, sizeof made.text);
    return 0;
}

int sandpool_snapshot_delete(sandpool_pool *pool, const char *snapshot, sandpool_error **error)
{
    const char *session = NULL;
    return snapshot_delete(OWNER, snapshot, error);
}

int sandpool_session_fork(sandpool_pool *pool, const char *session, size_t count, char ids[][SANDPOOL_SESSION_ID_SIZE],
                          sandpool_error **error)
{
    struct id made[MOST_FORKS];
    TRY(session_fork_all(OWNER, made, count, error));
    for (size_t i = 0; i < count; i++)
        memcpy(ids[i], made[i].text, sizeof made[i].text);
    return 0;
}

int sandpool_session_export(sandpool_pool *pool, const char *session, int fd, sandpool_error **error)
{
    return session_export(OWNER, (struct byte_sink){write_to_fd, &fd}, error);
}

int sandpool_session_stat(sandpool_pool *pool, const char *session, const char *path, sandpool_entry_fn *found,
                          void *context, sandpool_error **error)
{
    return session_stat(OWNER, path, found, context, error);
}

int sandpool_session_list(sandpool_pool *pool, const char *session, const char *path, int depth,
                          sandpool_entry_fn *found, void *context, bool *is_whole, sandpool_error **error)
{
    return session_list(OWNER, path, depth, found, context, is_whole ? is_whole : &(bool){false}, error);
}

int sandpool_session_read(sandpool_pool *pool, const char *session, const char *path, uint64_t offset, uint64_t length,
                          sandpool_channel **channel, sandpool_error **error)
{
    return session_read(OWNER, path, &(struct file_range){offset, length, 0}, channel, error);
}

int sandpool_session_write(sandpool_pool *pool, const char *session, const char *path, const void *bytes, size_t size,
                           unsigned mode, sandpool_error **error)
{
    return session_write(OWNER, path, mode, bytes, size, error);
}

int sandpool_session_make_folder(sandpool_pool *pool, const char *session, const char *path, sandpool_error **error)
{
    return session_make_folder(OWNER, path, error);
}

int sandpool_session_move(sandpool_pool *pool, const char *session, const char *from, const char *to,
                          sandpool_error **error)
{
    return session_move(OWNER, from, to, error);
}

int sandpool_session_remove(sandpool_pool *pool, const char *session, const char *path, bool recursive,
                            sandpool_error **error)
{
    return session_remove(OWNER, path, recursive, error);
}

int sandpool_session_pack(sandpool_pool *pool, const char *session, const char *path, int fd, sandpool_error **error)
{
    return session_pack(OWNER, path, write_to_fd, &fd, error);
}

int sandpool_session_unpack(sandpool_pool *pool, const char *session, const char *path, int fd, sandpool_error **error)
{
    return session_unpack(OWNER, path, read_from_fd, &(struct fd_source){.fd = fd}, error);
}

int sandpool_session_watch(sandpool_pool *pool, const char *session, const char *path, bool recursive,
                           sandpool_channel **channel, sandpool_error **error)
{
    return session_watch(OWNER, path, recursive, channel, error);
}

int sandpool_session_connect(sandpool_pool *pool, const char *session, unsigned port, sandpool_channel **channel,
                             sandpool_error **error)
{
    return session_connect(OWNER, port, channel, error);
}

int sandpool_process_list(sandpool_pool *pool, const char *session, sandpool_process_fn *found, void *context,
                          sandpool_error **error)
{
    return process_list(OWNER, found, context, error);
}

int sandpool_process_attach(sandpool_pool *pool, const char *session, uint64_t number, uint64_t position,
                            sandpool_channel **channel, sandpool_error **error)
{
    return process_attach(OWNER, number, position, true, channel, error);
}

int sandpool_process_wait(sandpool_pool *pool, const char *session, uint64_t number, double seconds,
                          sandpool_process_fn *found, void *context, sandpool_error **error)
{
    return process_wait(OWNER, number, clock_after_seconds(seconds), found, context, error);
}

int sandpool_process_signal(sandpool_pool *pool, const char *session, uint64_t number, int signal,
                            sandpool_error **error)
{
    return process_signal(OWNER, number, signal, error);
}

int sandpool_process_resize(sandpool_pool *pool, const char *session, uint64_t number, unsigned rows, unsigned columns,
                            sandpool_error **error)
{
    return process_resize(OWNER, number, rows, columns, error);
}

int sandpool_process_terminate(sandpool_pool *pool, const char *session, uint64_t number, sandpool_error **error)
{
    return process_terminate(OWNER, number, error);
}
