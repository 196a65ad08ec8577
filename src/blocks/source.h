/* Text as people save it, made into the one form that the rest reads. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Appends `bytes` without a byte-order mark and with LF line ends. Refuses what is not UTF-8 or holds a NUL.
 * `what` names the input in messages. */
int source_clean(const char *bytes, size_t size, const char *what, struct buffer *text, sandpool_error **error);
