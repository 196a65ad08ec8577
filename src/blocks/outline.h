/* What cmark is given in place of a reply: a copy of the same length in which all but the marks that shape blocks is
 * masked. So it sees no HTML, which would swallow fences inside XML-style tags, and no links or emphasis, some of which
 * take it quadratic time. */
#pragma once

#include <stddef.h>

#define OUTLINE_MASK 'x'

/* For the caller to free, or NULL. It may have fewer lines than `text`, which must end with a NUL. */
char *outline_make(const char *text, size_t size);
