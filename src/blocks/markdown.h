/* Finding the fenced code blocks of a reply. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>

struct fence {
    char tag[64]; /* the language as written, without attributes; may be empty */
    char *code;   /* NULL for a stray: a line that looks like an opening fence and is not one */
    size_t line;  /* of the opening fence, from 1 */
    bool closed;
    bool draft; /* inside a model's <think> tags */
};

/* The fence is valid during the call. A negative result stops the search and is returned. */
typedef int fence_fn(const struct fence *fence, void *context, sandpool_error **error);

/* Calls `found` for each fence in order, and then for the first stray. `text` comes from source_clean. */
int markdown_find_fences(const char *text, size_t size, fence_fn *found, void *context, sandpool_error **error);

/* The same, parsing that many bytes at a time, which changes only the memory that it takes. */
int markdown_find_fences_by(size_t piece_size, const char *text, size_t size, fence_fn *found, void *context,
                            sandpool_error **error);
