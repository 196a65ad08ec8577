/* What a profile asks of the warden: paths, the blocks' environment, and their rlimits. */
#pragma once

#include "backend/backend.h"
#include "wire/protocol.h"

/* 0 where the profile sets none. */
uint64_t setup_rlimit(const struct profile *profile, const struct traits *traits, enum wire_rlimit which);

/* Writes the SETUP frame. */
void setup_write(const struct profile *profile, const struct traits *traits, const struct image *image,
                 struct buffer *out);
