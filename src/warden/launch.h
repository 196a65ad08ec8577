/* Starting a block's process: descriptors in, pid out. The warden does all the waiting. */
#pragma once

#include "warden/settings.h"

#include <sys/types.h>

/* `streams` are its stdin, stdout and stderr, and stay the caller's. Gives the pid or -errno. */
pid_t launch(const struct settings *settings, char **command, const int streams[3]);
