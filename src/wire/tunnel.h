/* TCP connections carried in TUNNEL frames: id, tunnel_word, count, and bare bytes. Both ends use this code.
 *
 * An end sends no more than TUNNEL_WINDOW bytes that the other has not yet passed on, so a stalled connection holds up
 * no other and fills no memory. */
#pragma once

#include "wire/frame.h"

#include <poll.h>

enum { TUNNELS = 64, TUNNEL_WINDOW = 128 << 10 };

enum tunnel_word {
    TUNNEL_OPEN, /* from the warden, with an id that it never uses again */
    TUNNEL_DATA,
    TUNNEL_PASSED, /* the count is of bytes passed on */
    TUNNEL_END,    /* no more data from this end */
    TUNNEL_GONE,   /* and it takes none either */
    TUNNEL_BROKEN, /* the same, after a reset, which must not pass for a clean end */
    TUNNEL_WORDS,
};

struct tunnel_message {
    uint64_t id, word, count;
    const char *bytes;
    size_t size;
};

/* A zeroed one is a free place. */
struct tunnel {
    uint64_t id;
    struct buffer pending; /* for `fd`; until that is attached, the owner may rewrite it */
    size_t owed;           /* bytes heard, and not yet reported as passed on */
    size_t unconfirmed;    /* the same for bytes sent */
    size_t credit;         /* bytes that may be sent now */
    int fd;                /* -1 until attached */
    bool reads_no_more, hears_no_more, has_shut, is_broken;
    uint64_t bytes_read, bytes_written;

    /* Takes what is read from `fd`, in place of tunnel_send, unless it is NULL. */
    void (*filter)(struct tunnel *tunnel, const char *bytes, size_t size, struct buffer *out);
};

struct tunnel tunnel_new(uint64_t id);

/* Takes over a socket that does not block. */
void tunnel_attach(struct tunnel *tunnel, int fd);

/* These two give false for what the protocol does not allow. */
bool tunnel_read_frame(struct frame frame, struct tunnel_message *message);
bool tunnel_hear(struct tunnel *tunnel, const struct tunnel_message *message);

/* For the words that have no count and no bytes. */
void tunnel_say(const struct tunnel *tunnel, enum tunnel_word word, struct buffer *out);

/* At most as many bytes as its credit. */
void tunnel_send(struct tunnel *tunnel, const char *bytes, size_t size, struct buffer *out);

struct pollfd tunnel_poll(const struct tunnel *tunnel);

/* Moves what it can between an attached socket and `out`. False once the tunnel is over. */
bool tunnel_pump(struct tunnel *tunnel, struct buffer *out);

void tunnel_close(struct tunnel *tunnel);
