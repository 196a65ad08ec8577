/* What the host and the warden say to each other. They ship as one binary, so this has no versions.
 *
 * The host asks one of these things at a time, and channels.h has what goes on beside them.
 * A body is any number of DATA frames and then END.
 * Fields are numbers, texts and lists of texts, in the order given.
 *
 *   (start)                     -> HELLO
 *   SETUP                       -> FACT... MOUNT... DONE
 *   SERVE                       -> DONE           WIRE_NO_SERVER ends the servers that have started
 *   SCRUB                       -> DONE
 *   STDIN, body                 -> DONE
 *   RUN, body (the source)      -> STDOUT... STDERR... DISPLAY... ENDED
 *   CANCEL                         no answer of its own; it may arrive during RUN
 *   RESTART                     -> DONE           it ends every process of the session
 *   COLLECT                     -> (FILE, body)... COLLECTED   it may arrive during RUN, and is then served after it
 *   PAUSE                       -> DONE
 *   SURVEY                      -> SURVEYED
 *   SAVE                        -> body, SURVEYED     the body is in checkpoint.h
 *   RESTORE, body               -> DONE           it ends every process, and replaces every file
 *   UNLOAD                      -> DONE           it ends the servers that hold libraries
 *   TUNNEL                         goes both ways during RUN; one that comes later is dropped
 */
#pragma once

#include <stdbool.h>

#define WIRE_MAGIC "sandpool warden"

/* Where a sandbox sees the warden and the files that come with it. */
#define WARDEN_MOUNT "/.sandpool"
#define WARDEN_FILES WARDEN_MOUNT "/current"
#define WIRE_INSPECTOR WARDEN_FILES "/python/sandpool_inspect.py"
#define WIRE_PROBE WARDEN_FILES "/probe"

/* Tells the warden that it is not PID 1 and has no namespaces. It then looks after its own descendants alone. */
#define WIRE_BARE_FLAG "--bare"

/* For a mount that an engine insists on, and that the code must not reach: its folder is closed to all. */
#define WIRE_OUT_OF_REACH WARDEN_MOUNT "/closed/file"

enum frame_type {
    FRAME_HELLO = 1, /* WIRE_MAGIC */
    FRAME_SETUP,     /* workspace, home, skeleton, [environment], [writable paths], [those that are noexec],
                      * a number for each wire_rlimit, whether to offer a proxy, whether to allow IP sockets */
    FRAME_FACT,      /* name, value */
    FRAME_MOUNT,     /* path, file system type, mount_flags, size in bytes */
    FRAME_DONE,      /* errno or 0, the step that failed */
    FRAME_DATA,      /* bare bytes */
    FRAME_END,       /* nothing */
    FRAME_CHANNEL,   /* see channels.h */
    FRAME_STDIN,     /* nothing */
    FRAME_RUN,       /* timeout in ms, the source's path, run_flags, wire_server, [command], cwd or "",
                      * [the session's variables], [the run's], and of a lasting interpreter: its wire_cell, its place,
                      * its number or 0, the folder that a new one starts in;
                      * then the most ms of CPU time, ms of own time and bytes of output, each 0 for no limit */
    FRAME_CANCEL,    /* nothing */
    FRAME_STDOUT,    /* bare bytes */
    FRAME_STDERR,    /* bare bytes */
    FRAME_ENDED,     /* ending, its value, processes killed for memory meanwhile, CPU microseconds, peak KiB,
                      * the number of the lasting interpreter in that place or 0, microseconds from start to end */
    FRAME_COLLECT,   /* most files, most bytes */
    FRAME_FILE,      /* path, size, which its body does not exceed */
    FRAME_COLLECTED, /* files and folders left out */
    FRAME_SERVE,     /* wire_server, modules to preload, [command, with the source's absolute path],
                      * whether a session has begun, which must keep its files and processes */
    FRAME_SCRUB,     /* nothing */
    FRAME_DISPLAY,   /* bare bytes, up to WIRE_MOST_DISPLAYED in all */
    FRAME_RESTART,   /* nothing */
    FRAME_TUNNEL,    /* see tunnel.h */
    FRAME_PAUSE,     /* whether to stop the session's processes, or let them go on */
    FRAME_SURVEY,    /* nothing */
    FRAME_SURVEYED,  /* a fingerprint of the files, entries left out, processes other than lasting interpreters */
    FRAME_SAVE,      /* nothing */
    FRAME_RESTORE,   /* nothing; the step in its DONE is the name at which it failed */
    FRAME_UNLOAD,    /* nothing */

    /* Only a stand-in sends these: see offload/stand_in.h. */
    FRAME_REFUSED, /* in place of an answer, also on a channel: an error's code as a positive number, name, message */
    FRAME_SKIPPED, /* during RUN: 1 or 2, and how many bytes of that stream were left out here */
};

enum run_flags {
    RUN_SOURCE_STAYS = 1 << 0,
    RUN_KEEPS_SPARE = 1 << 1, /* the command is bash or node, and more blocks with it and this path may follow */
    RUN_INSPECT = 1 << 2,     /* the command is Python, and runs WIRE_INSPECTOR with the body as its stdin */
    RUN_WANTS_DATA = 1 << 3,  /* a cell also shows its tables and charts as JSON, and does not print its exception */
    /* A Python cell with one of these has no source. It names the variables that it left out on its display. */
    RUN_SAVES = 1 << 4,    /* writes its interpreter's variables to stdout; exit code 2 says that threads run */
    RUN_LOADS = 1 << 5,    /* reads them from stdin, all or none */
    RUN_SALVAGES = 1 << 6, /* reads those that it can, slowly */
    RUN_LEAVES = 1 << 7,   /* as RUN_SAVES, but it may cost the interpreter its life */

    RUN_WHOLE_COMMAND = 1 << 8, /* no path is added to the command, and a source is saved only if it stays */
    RUN_BUFFERED = 1 << 9,      /* the command is Python, and is to buffer its stdout */
    /* For a program's tests, which run one after another outside any session. */
    RUN_ALONE = 1 << 10,        /* every process in the sandbox is its own, and ends with it */
    RUN_MARKS = 1 << 11,        /* the files, as they are when it starts, are those that the next tests need */
    RUN_IF_UNCHANGED = 1 << 12, /* it runs only if no trace of any run since that mark is left */
    RUN_IS_FOLLOWED = 1 << 13,  /* further requests have been sent behind it, so it cannot be cancelled */
    RUN_OWNS_CGROUP = 1 << 14,  /* the CPU cgroup that the warden sees is known to be the sandbox's */
    RUN_DEEP_STACK = 1 << 15,   /* its stack may grow to WIRE_DEEP_STACK */

    RUN_IS_LAST = 1 << 16, /* of its request, so a COLLECT follows */
};

/* As a contest judge's. The fork server has this number too. */
enum { WIRE_DEEP_STACK = 256 << 20 };

/* Which lasting interpreter runs the source. The command starts one. */
enum wire_cell { WIRE_NO_CELL, WIRE_PYTHON_CELL, WIRE_NODE_CELL, WIRE_BASH_CELL, WIRE_CELL_KINDS };
enum { WIRE_INTERPRETERS = 20 };

/* A fork server that is missing is stood in for by the one before it. The last makes only lasting interpreters and
 * inspectors. */
enum wire_server { WIRE_NO_SERVER, WIRE_PLAIN_SERVER, WIRE_PRELOADED_SERVER, WIRE_CELL_SERVER, WIRE_SERVERS };
enum { WIRE_SERVER_START_MS = 120000, WIRE_MOST_DISPLAYED = 16 << 20, WIRE_PROXY_PORT = 3128 };

/* A session can write to its user site, and so could speak for the inspector. */
#define WIRE_INSPECTOR_VARIABLE "PYTHONNOUSERSITE=1"

/* sitecustomize takes this out of the environment again. */
#define WIRE_BUFFERED_VARIABLE "SANDPOOL_BUFFERED=1"

/* A block with no name of its own has this one, with its extension. Fork servers are started for it. */
#define WIRE_UNNAMED_BLOCK ".sandpool-block."

enum ending {
    ENDING_EXITED,    /* the value is the exit code */
    ENDING_SIGNALLED, /* the signal */
    ENDING_TIMED_OUT,
    ENDING_CANCELLED,
    ENDING_OUT_OF_CPU,
    ENDING_OUT_OF_TIME,
    ENDING_OUTPUT_FULL,
    ENDING_NOT_SAVED,   /* errno from writing the source */
    ENDING_NOT_STARTED, /* errno from starting the interpreter */
    ENDING_NO_FOLDER,   /* errno from looking cwd up */
    ENDING_CHANGED,     /* see RUN_IF_UNCHANGED */
    ENDING_KINDS,
};

/* Whether the warden stopped the block. */
static inline bool ending_is_a_stop(enum ending ending)
{
    return ending >= ENDING_TIMED_OUT && ending < ENDING_NOT_SAVED;
}

enum mount_flags {
    MOUNT_READ_ONLY = 1 << 0,
    MOUNT_NOSUID = 1 << 1,
    MOUNT_NODEV = 1 << 2,
    MOUNT_NOEXEC = 1 << 3,
    MOUNT_FOLDER = 1 << 4,
    MOUNT_DEVICE = 1 << 5,
    MOUNT_PERMITS_WRITE = 1 << 6, /* its root's owner and mode let the sandbox's user write */
};

/* Limits on each block's processes. 0 leaves one as it is. */
enum wire_rlimit {
    WIRE_OPEN_FILES,
    WIRE_CPU_SECONDS,
    WIRE_ADDRESS_SPACE,
    WIRE_FILE_SIZE,
    WIRE_PROCESSES,
    WIRE_DATA_SIZE,
    WIRE_RLIMITS,
};

/* Facts that give the numbers of these namespaces. */
#define WIRE_NAMESPACES \
    { \
        "/proc/self/ns/ipc", "/proc/self/ns/net" \
    }

/* Their names, as facts and as config keys. */
#define WIRE_RLIMIT_NAMES \
    { \
        "open_files", "cpu_time", "address_space", "file_size", "processes", "memory" \
    }

/* Of a block's time and memory: beyond any real one's, and low enough that sums cannot overflow. */
#define WIRE_MOST_USAGE (1LL << 50)
