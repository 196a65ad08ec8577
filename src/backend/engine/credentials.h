/* The user's registry log-ins, from where `docker login` and `podman login` keep them. An engine's API reads none of
 * these by itself. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

enum credentials_use { CREDENTIALS_FOR_PULL, CREDENTIALS_FOR_BUILD };

/* Appends the header for the registry of `image`, or nothing if the user has no log-in there. */
int credentials_header(const char *image, enum credentials_use use, int cancel_fd, struct buffer *header,
                       sandpool_error **error);
