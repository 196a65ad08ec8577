/* Reading all of a session's files, for a checkpoint. */
#pragma once

#include "warden/settings.h"

#include <stddef.h>

struct survey {
    uint64_t fingerprint; /* the same for the same files, in any sandbox */
    size_t left_out;      /* entries that are too deep, too long in name, or unreadable */
};

/* With `sends`, they also go to the host, as a body of wire/checkpoint.h. */
struct survey save_files(const struct settings *settings, bool sends);
