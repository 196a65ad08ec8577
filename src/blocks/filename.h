/* The first-line comment `# filename: NAME`, which saves a block in the workspace under that name. */
#pragma once

#include "base/buffer.h"

/* Appends the name, relative to `workspace` where it lies inside it, and tells whether there was one.
 * `comment` is the language's own marker, which works as well as "#". The name is not checked. */
bool filename_find(const char *code, const char *comment, const char *workspace, struct buffer *name);
