/* The warden's stream to the host, on its stdin and stdout. When that ends or breaks, these functions exit,
 * and the kernel kills every other process in the sandbox. */
#pragma once

#include "warden/abort.h"
#include "wire/frame.h"

#include <poll.h>

enum { HOST_POLLS = 4 };

/* See wire/seal.h. */
void host_open(bool is_sealed);

/* Frames are written here, and leave at the next wait or flush. */
struct buffer *host_outbox(void);

/* Lets a few bytes wait so long for more, or until the next flush. Each write wakes the engine's helpers and the host,
 * which on a small machine costs a short program more time than it needs itself. 0 ends that at once. */
void host_linger(int milliseconds);

/* Waits until the outbox is empty. */
void host_flush(void);

/* Waits until all has been sent, for a fork that is to share the stream. */
void host_drain(void);

/* Flushes, unless it lingers and has a frame at hand, and then waits for one. The previous frame's bytes are no longer
 * valid. */
struct frame host_receive(void);

/* Waits once for the host or for the caller's descriptors, which come after HOST_POLLS free entries.
 * Sends, receives, and tends children and channels as far as that can be done without blocking. */
void host_wait(struct pollfd *polls, size_t count, int timeout_ms);

/* Waits for a message of just this size on a socket, until the deadline. */
bool host_await(int socket, void *bytes, size_t size, int64_t deadline);

/* Takes a frame that has already arrived. */
bool host_take(struct frame *frame);

/* Keeps one short frame for the next host_receive. */
void host_defer(struct frame frame);

/* Receives a whole body into `fd`, or drops it if that is a -errno. Gives 0 or the first -errno.
 * On a full disk it goes on while `make_room`, which may be NULL, returns true. */
int host_receive_body(int fd, bool (*make_room)(void));

/* Answers with DONE. `result` is 0 or -errno. */
void host_done(int result, const char *step);

/* Sends FILE, and COLLECTED. */
void host_announce_file(const char *path, uint64_t size);
void host_end_files(uint64_t left_out);
