/* Starting a program: descriptors in, pid out. The warden does all the waiting. */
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

struct launch {
    char **command;
    const struct streams *streams;
    int control;         /* becomes its descriptor 3; -1 for none */
    int folder;          /* where it starts; -1 for the workspace */
    char **variables[3]; /* lists of NAME=value that join its environment, in this order; each may be NULL */
    bool is_shell_line;  /* the command's one word is for bash, or else sh */
    bool has_terminal;   /* on its stdin */
    bool is_ungrouped;   /* it stays in its parent's session and process group */
    const char *file;    /* where a search for the program would end, if that is known */
    int display;         /* becomes its descriptor 4; 0 for none */
    bool has_deep_stack; /* WIRE_DEEP_STACK, if the hard limit allows that */
};

/* Gives the pid or -errno. It does not wait for the program to start, since an earlier block's process could stop it on
 * the way. */
pid_t launch(const struct settings *settings, const struct launch *launch);

/* Once the last process launched has ended: the -errno that kept its program from starting, or 0. */
int launch_failure(void);

/* In a child: confines it and runs the program. Returns only on failure, with -errno. */
int launch_become(const struct settings *settings, const struct launch *launch);

/* Hands up to five descriptors, and a message, to a process that is already running. It never waits. */
bool launch_send(int socket, const char *message, size_t size, const int *fds, size_t count);
