/* A container's attach stream. */
#pragma once

#include "backend/engine/container.h"
#include "base/upgrade.h"

enum { ATTACH_HEADER = 8 };

/* Start with a zeroed one. */
struct attachment {
    struct upgrade upgrade;
    uint8_t header[ATTACH_HEADER];
    size_t header_size;
    uint32_t payload_left;
    struct buffer last_words; /* the start of stderr and of the engine's own errors */
};

/* Attaches before the container starts, so that no output is lost. */
int attach_open(struct attachment *attachment, const struct container *container, sandpool_error **error);

/* As in link_ops. What is received is the container's stdout. */
ssize_t attach_receive(struct attachment *attachment, char *bytes, size_t size);

void attach_close(struct attachment *attachment);
