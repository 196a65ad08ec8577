/* Starting a block's process: descriptors in, pid out. The warden does all the waiting. */
#pragma once

#include "warden/settings.h"

#include <sys/types.h>

/* `streams` are its stdin, stdout and stderr, and stay the caller's. Gives the pid or -errno.
 * It does not wait for the program to start, since an earlier block's process could stop it on the way.
 * A `control` other than -1 makes it a fork server, with that as its descriptor 3. */
pid_t launch(const struct settings *settings, char **command, const int streams[3], int control);

/* Once the last process launched has ended: the -errno that kept its program from starting, or 0. */
int launch_failure(void);
