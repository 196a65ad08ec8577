/* Whether a program's stdout is the expected one. */
#pragma once

#include "base/buffer.h"

#include <sandpool/grade.h>

struct span {
    const char *bytes;
    size_t size;
};

/* If not, appends where they first differ, with bytes of both. */
bool outputs_match(sandpool_comparison comparison, double tolerance, struct span got, struct span expected,
                   struct buffer *difference);
