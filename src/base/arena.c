#include "base/arena.h"

#include <stdlib.h>
#include <string.h>

struct arena_piece {
    struct arena_piece *next;
    max_align_t bytes[];
};

void *arena_alloc(struct arena *arena, size_t size)
{
    struct arena_piece *piece = calloc(1, sizeof *piece + size);
    if (!piece)
        return NULL;
    piece->next = arena->pieces;
    arena->pieces = piece;
    return piece->bytes;
}

void *arena_extend(struct arena *arena, const void *items, size_t count, size_t more, size_t item_size)
{
    void *copy = arena_alloc(arena, (count + more) * item_size);
    if (copy && count > 0)
        memcpy(copy, items, count * item_size);
    return copy;
}

char *arena_sized_text(struct arena *arena, const char *text, size_t size)
{
    return arena_extend(arena, text, size, 1, 1);
}

char *arena_text(struct arena *arena, const char *text)
{
    return arena_sized_text(arena, text, strlen(text));
}

void arena_free(struct arena *arena)
{
    while (arena->pieces) {
        struct arena_piece *piece = arena->pieces;
        arena->pieces = piece->next;
        free(piece);
    }
}
