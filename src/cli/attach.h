/* Joining this command's own streams to those of a process in a session. */
#pragma once

#include "client/client.h"

struct attachment {
    const struct daemon *daemon;
    struct daemon_call call; /* that starts the process, or follows it */
    uint64_t number;         /* 0 for one that the call starts */
    bool passes_stdin;
    bool has_terminal; /* so its bytes are shown as they are, and keys go to it as they are pressed */
};

/* The size of this command's terminal, or the usual one. */
void attach_measure_terminal(unsigned *rows, unsigned *columns);

/* Gives the process's exit code. */
int attach_run(struct attachment attachment, sandpool_error **error);
