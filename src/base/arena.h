/* Allocations that are freed together, so that what lives in them can be shared freely. A zeroed one is empty. */
#pragma once

#include <stddef.h>

struct arena {
    struct arena_piece *pieces;
};

/* These give zeroed memory or a copy, or NULL. */
void *arena_alloc(struct arena *arena, size_t size);
char *arena_text(struct arena *arena, const char *text);
char *arena_sized_text(struct arena *arena, const char *text, size_t size);

/* A copy of `count` items with room for `more`. */
void *arena_extend(struct arena *arena, const void *items, size_t count, size_t more, size_t item_size);

/* A copy of texts that are each ended by a NUL, as a list that ends with NULL. */
const char **arena_split(struct arena *arena, const char *texts, size_t size);

void arena_free(struct arena *arena);
