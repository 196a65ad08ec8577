/* The warden's end of the channels of wire/channels.h. They are served whenever the warden waits, also in the middle of
 * a run, so nothing in them may block. */
#pragma once

#include "warden/settings.h"
#include "wire/channels.h"

#include <poll.h>

/* The first member of each kind's own state. */
struct channel {
    struct channel *next;
    uint64_t id;
    const struct channel_kind *kind;
    int64_t credit;
    size_t passed;        /* bytes of input, for which the host has no new credit yet */
    struct inbox backlog; /* frames that wait for credit; write them to its bytes */
    bool is_ready;        /* a descriptor that it asked for has an event */
    bool is_finished;
};

/* All but `open` may be NULL. */
struct channel_kind {
    enum channel_word request;
    size_t size; /* of its state, which starts zeroed */
    void (*open)(struct channel *channel, const struct settings *settings, struct frame *request);
    void (*hear)(struct channel *channel, struct frame *frame);
    /* Before each wait, until it is finished: does what it can, and says what to wait for. */
    void (*step)(struct channel *channel);
    void (*close)(struct channel *channel);
};

/* `kinds` ends with NULL. */
void channels_offer(const struct channel_kind *const *kinds, const struct settings *settings);

void channels_receive(uint64_t id, struct frame frame);

/* Steps each channel, and writes their frames to `link`. Appends a struct pollfd for all that they wait for, and gives
 * the earliest deadline. channels_note takes the same entries after the wait. */
int64_t channels_step(struct buffer *link, struct buffer *polls);
void channels_note(const struct pollfd *polls);

/* Whether one has more to send, once the link has room. */
bool channels_gave_way(void);

void channels_close_all(void);

/* For a step. A deadline of 0 asks for another step at once. */
void channel_wait_for(struct channel *channel, int fd, short events);
void channel_wait_until(int64_t deadline);

/* For a step that has bulk to send: where it may write one frame of up to FRAME_CHUNK bytes, or NULL for not now.
 * channel_frame_begin starts that frame, and channel_end_bulk ends it. */
struct buffer *channel_room(struct channel *channel);
void channel_end_bulk(struct channel *channel, size_t start);

/* Sends a DATA frame of up to `most` bytes from `fd`, into the room that was just given. Gives what read() gave. */
ssize_t channel_send_from(struct channel *channel, struct buffer *room, int fd, size_t most);

/* Writes as much of `input` to `fd` as it takes now, and gives the host credit for that. Gives 0 or -errno. */
int channel_pass_input(struct channel *channel, struct buffer *input, int fd);

void channel_say_ready(struct channel *channel, uint64_t pid);

/* `result` is 0 or -errno. Only the first call counts. */
void channel_finish(struct channel *channel, int result, uint64_t detail);
