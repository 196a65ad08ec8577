/* Starting a block's process: descriptors in, pid out. The warden does all the waiting. */
#pragma once

#include "warden/settings.h"

#include <stdbool.h>
#include <sys/types.h>

/* A process's stdin, stdout and stderr. */
struct streams {
    int fds[3];
};

#define STREAMS_CLOSED \
    { \
        { \
            -1, -1, -1 \
        } \
    }

/* Takes `input` over, with -1 for an empty one, and gives the pipes' reading ends. The caller closes all of them, after
 * a failure too. Gives 0 or -errno. */
int streams_open(struct streams *streams, int input, int outputs[2]);
void streams_close(struct streams *streams);

/* Gives the pid or -errno. It does not wait for the program to start, since an earlier block's process could stop it on
 * the way. A `control` other than -1 becomes its descriptor 3, and `variable`, NAME=value or NULL, joins its
 * environment. */
pid_t launch(const struct settings *settings, char **command, const struct streams *streams, int control,
             const char *variable);

/* Once the last process launched has ended: the -errno that kept its program from starting, or 0. */
int launch_failure(void);

/* Hands up to four descriptors, and a text, to a process that is already running. It never waits. */
bool launch_send(int socket, const char *message, const int *fds, size_t count);
