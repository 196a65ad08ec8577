/* A channel of a session as its user sees it: checked events, and input. It holds the session, and outlives it safely.
 */
#pragma once

#include "sandbox/pump.h"
#include "session/caller.h"

#include <sandpool/session.h>

DEFINE_RELEASE(sandpool_channel, sandpool_channel_close)

/* For this folder: takes `channel` over, which `request` opened. A file's has `size` bytes. */
struct session;
int stream_new(struct session *session, struct channel **channel, enum channel_word request, uint64_t size,
               sandpool_channel **stream, sandpool_error **error);

/* Gives false for a frame that is no valid EXIT. */
bool stream_read_exit(struct frame frame, sandpool_exit *exit);

/* As sandpool_channel_read and sandpool_channel_write, until the deadline or the cancel. */
int stream_read(sandpool_channel *stream, int64_t deadline, int cancel_fd, const sandpool_event **event,
                sandpool_error **error);
int stream_write(sandpool_channel *stream, const void *bytes, size_t size, int cancel_fd, sandpool_error **error);

/* Says that no more is written. Without `closes_stdin`, a process can be given more through another channel. */
int stream_end_input(sandpool_channel *stream, bool closes_stdin, sandpool_error **error);

/* The rest is for a user with no thread to spare, and does not block. */

/* From now on the waker hears when there is more to take, or room again. */
int stream_wake(sandpool_channel *stream, struct waker waker, sandpool_error **error);
/* The same for a task, which the session then serves. It is not ended if this fails. */
int stream_serve_by(sandpool_channel *stream, struct task *task, sandpool_error **error);
/* For that task, as it is first tended. */
void stream_wake_task(sandpool_channel *stream, struct task *task);

/* Gives SANDPOOL_EVENT_NONE while there is nothing. */
int stream_take(sandpool_channel *stream, const sandpool_event **event, sandpool_error **error);

/* Gives how many of the bytes there was room for. */
ssize_t stream_offer(sandpool_channel *stream, const void *bytes, size_t size, sandpool_error **error);

/* Connects to a port of the sandbox's loopback, once the audit log has that. */
int session_connect(const struct caller *caller, unsigned port, sandpool_channel **stream, sandpool_error **error);

/* For this folder: waits for READY, and gives the errno of a FINISHED in its place. */
int stream_await_ready(struct channel *channel, uint64_t *detail, sandpool_error **error);
