/* Small tar files, made in memory. */
#pragma once

#include "base/buffer.h"

/* A folder if it has neither bytes nor a target. All are readable and executable by everyone. */
struct tar_member {
    const char *name;
    const char *start, *end;
    const char *link_target;
};

/* Appends the whole archive. `folder` goes before each name but a link's. False without memory. */
bool tar_write(const char *folder, const struct tar_member *members, size_t count, struct buffer *tar);
