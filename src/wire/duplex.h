/* What a client and the daemon say on a connection that has been upgraded for a process or a port. It is public, and
 * docs/sessions.md describes it. The frames are those of frame.h. */
#pragma once

#include "wire/frame.h"

#define DUPLEX_PROTOCOL "sandpool"

enum duplex_word {
    DUPLEX_PING,   /* empty, and is passed over */
    DUPLEX_DATA,   /* stdin, stdout, or a connection's bytes */
    DUPLEX_STDERR, /* only from the daemon */
    DUPLEX_END,    /* empty: no more DATA from this end */
    DUPLEX_CLOSE,  /* the last one. From the daemon it is JSON: an exit, an error, or {} */
    DUPLEX_START,  /* the first one for a process that has just been started: its JSON */
};

static inline void duplex_write(struct buffer *out, enum duplex_word word, const void *bytes, size_t size)
{
    frame_write(out, (enum frame_type)word, bytes, size);
}
