/* Channels: the many things that a session does beside its runs, all on the one stream. Both ends use this code.
 *
 * The host opens a channel with one of the requests below, under a number that is higher than any before, and ends it
 * with CLOSE. The warden's last word on it is FINISHED. Frames for a channel that has ended are dropped.
 *
 * The warden sends on a channel only while it has credit, which the host gives as it takes frames. So a channel whose
 * reader is slow holds up no other. The exchange of protocol.h has its credit on channel 0.
 *
 *   STAT, LIST      -> ENTRY...
 *   USAGE           -> USAGE
 *   READ            -> ENTRY, DATA...
 *   WRITE, DATA..., END                 the file gets its name only after END
 *   MAKE_FOLDER, MAKE_LINK, MOVE, REMOVE, END_INTERPRETER
 *   WATCH           -> READY, CHANGE...
 *   CONNECT         -> READY, DATA..., END        the host sends DATA..., END too
 *   START           -> READY, EXIT                FINISHED once its descendants have gone too; SIGNAL, RESIZE and
 *                                                 TERMINATE go to it, and CLOSE kills what is left
 *   ATTACH          -> OUTPUT..., EXIT            the host may send DATA..., END
 *   EGRESS          TUNNEL both ways
 *
 * On CONNECT and ATTACH the host needs credit for its DATA too, and starts with CHANNEL_INPUT_WINDOW.
 * A relative path lies in the workspace and has no link in it. An absolute one is looked up as code would. */
#pragma once

#include "wire/frame.h"

enum channel_word {
    CHANNEL_STAT = 64, /* path, whether to follow a link at its end; the link target is then where it led */
    CHANNEL_LIST,      /* path, depth, most entries, whether only regular files count */
    CHANNEL_READ,      /* path, offset, most bytes */
    CHANNEL_WRITE,     /* path, mode, the time of its last change in seconds or 0, whether an earlier file's mode stays,
                          metadata */
    CHANNEL_MAKE_FOLDER, /* path, mode */
    CHANNEL_MAKE_LINK,   /* path, target, whether it is a hard link */
    CHANNEL_MOVE,        /* from, to */
    CHANNEL_REMOVE,      /* path, whether with all that it holds */
    CHANNEL_WATCH,       /* path, whether with its subfolders */
    CHANNEL_CONNECT,     /* a port of the loopback */
    CHANNEL_START,  /* start_flags, timeout in ms, longest life in ms, rows, columns, cwd, [variables], [command] */
    CHANNEL_ATTACH, /* START's channel, the position in the output to begin at, whether to send output */
    CHANNEL_EGRESS, /* nothing */
    CHANNEL_END_INTERPRETER, /* its place */
    CHANNEL_USAGE, /* nothing; from the warden, CPU microseconds and the bytes of memory, cache and workspace */

    CHANNEL_CREDIT, /* bytes */
    CHANNEL_CLOSE,  /* nothing */
    CHANNEL_DATA,   /* bare bytes */
    CHANNEL_END,    /* from the host on ATTACH: whether to close stdin; otherwise nothing */
    CHANNEL_SIGNAL, /* its number */
    CHANNEL_RESIZE, /* rows, columns */
    CHANNEL_TERMINATE,

    CHANNEL_READY,    /* the pid, or 0 */
    CHANNEL_ENTRY,    /* path, st_mode, size, signed seconds and nanoseconds of its last change, uid, gid, link target,
                         metadata */
    CHANNEL_CHANGE,   /* sandpool_change, a path from the watched folder */
    CHANNEL_OUTPUT,   /* 1 or 2, the position of its first byte, bare bytes */
    CHANNEL_EXIT,     /* exit_cause, the exit code or 128 and the signal, the signal or 0 */
    CHANNEL_FINISHED, /* errno or 0, and a detail: entries left out of a LIST, or START's start_step */
};

enum start_flags {
    START_TERMINAL = 1 << 0,
    START_STDIN = 1 << 1,     /* a pipe, in place of /dev/null */
    START_SHELL = 1 << 2,     /* the command is one line, for bash or else sh */
    START_FOLLOWED = 1 << 3,  /* an ATTACH is on its way, and must miss no output */
    START_UNGROUPED = 1 << 4, /* it leads no process group, so a signal goes to it alone */
};

enum start_step { STEP_RESOURCES, STEP_FOLDER, STEP_PROGRAM };
enum exit_cause { EXIT_BY_ITSELF, EXIT_TIMED_OUT, EXIT_TERMINATED, EXIT_OUT_OF_MEMORY, EXIT_CAUSES };

/* In the order of sandpool_change. */
enum change_kind { CHANGE_CREATE, CHANGE_WRITE, CHANGE_REMOVE, CHANGE_RENAME, CHANGE_CHMOD, CHANGE_OVERFLOW, CHANGES };

/* As ATTACH's position: after all that has been written so far. */
#define POSITION_NOW UINT64_MAX

enum {
    CHANNEL_INPUT_WINDOW = 256 << 10,
    TURN_WINDOW = 512 << 10, /* channel 0's credit at the start */
    MOST_PROCESSES = 64,     /* that have not finished */
    TERMINATE_GRACE_MS = 2000,
};

/* As frame_begin, for a frame that is written by itself and then wrapped. */
static inline size_t word_begin(struct buffer *out, enum channel_word word)
{
    return frame_begin(out, (enum frame_type)word);
}

static inline bool frame_says(const struct frame *frame, enum channel_word word)
{
    return (int)frame->type == (int)word;
}

/* As frame_begin, for a CHANNEL frame: the channel's number, a word, and that word's fields. */
size_t channel_frame_begin(struct buffer *out, uint64_t channel, enum channel_word word);

/* Turns a CHANNEL frame into the frame inside it, and gives the channel's number. */
uint64_t channel_frame_open(struct frame *frame);

void channel_frame_wrap(struct buffer *out, uint64_t channel, struct frame frame);
void channel_frame_credit(struct buffer *out, uint64_t channel, uint64_t bytes);

/* What a frame takes of its sender's credit. */
static inline int64_t frame_cost(const struct frame *frame)
{
    return FRAME_HEADER + (int64_t)frame->size;
}
