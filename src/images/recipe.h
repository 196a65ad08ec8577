/* The executor image's sources, which the program carries, as a context to build from. */
#pragma once

#include "base/buffer.h"
#include "base/digest.h"
#include "config/config.h"

#define RECIPE_BASE "docker.io/library/debian:bookworm-slim"

struct recipe {
    bool only_extras; /* the base is an executor image already */
    struct texts apt, pip;
    bool is_small, is_polyglot;
};

/* Appends the tar, whose Dockerfile takes the argument BASE. `sources` differs whenever the contents do. */
int recipe_pack(const struct recipe *recipe, struct buffer *tar, struct digest *sources, sandpool_error **error);
