/* The warden's stream to the host, on its stdin and stdout. When that ends or breaks, these functions exit,
 * and the kernel kills every other process in the sandbox. */
#pragma once

#include "wire/frame.h"

#include <poll.h>

enum { CHANNEL_POLLS = 3 };

/* See wire/seal.h. */
void channel_open(bool is_sealed);

/* Frames are written here, and leave when the channel next waits or flushes. */
struct buffer *channel_outbox(void);

/* Waits until all has been sent. */
void channel_flush(void);

/* Flushes, then waits for a frame. The previous frame's bytes are no longer valid. */
struct frame channel_receive(void);

/* Waits once for the channel or for the caller's descriptors, which come after CHANNEL_POLLS free entries.
 * Sends, receives and tends children as far as that can be done without blocking. */
void channel_wait(struct pollfd *polls, size_t count, int timeout_ms);

/* Waits for a message of just this size on a socket, until the deadline. */
bool channel_await(int socket, void *bytes, size_t size, int64_t deadline);

/* Takes a frame that has already arrived. */
bool channel_take(struct frame *frame);

/* Keeps one short frame for the next channel_receive. */
void channel_defer(struct frame frame);

/* Receives a whole body into `fd`, or drops it if that is a -errno. Gives 0 or the first -errno.
 * On a full disk it goes on while `make_room`, which may be NULL, returns true. */
int channel_receive_body(int fd, bool (*make_room)(void));

/* Answers with DONE. `result` is 0 or -errno. */
void channel_done(int result, const char *step);

/* Sends FILE, and COLLECTED. */
void channel_announce_file(const char *path, uint64_t size);
void channel_end_files(uint64_t left_out);

/* Says why on stderr, which the host shows, and exits. */
_Noreturn void channel_abort(const char *reason);
