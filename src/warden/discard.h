/* Swallows what background processes write, so that they neither block nor die. */
#pragma once

/* Gives 0 or -errno. */
int discard_open(void);

/* Readable when discard_tend has work. */
int discard_fd(void);
void discard_tend(void);

/* Takes over a pipe, and reads it until its last writer has gone. */
void discard_pipe(int pipe);

/* Closes the one that reads the same pipe as this descriptor, if there is one. */
void discard_stop(int pipe);
