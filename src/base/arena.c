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

const char **arena_split(struct arena *arena, const char *texts, size_t size)
{
    size_t count = 0;
    for (size_t at = 0; at < size; at++)
        count += !texts[at];
    const char **list = arena_alloc(arena, (count + 1) * sizeof *list);
    const char *copy = arena_extend(arena, texts, size, 0, 1);
    for (size_t i = 0; list && copy && i < count; copy += strlen(copy) + 1)
        list[i++] = copy;
    return copy ? list : NULL;
}

void arena_free(struct arena *arena)
{
    while (arena->pieces) {
        struct arena_piece *piece = arena->pieces;
        arena->pieces = piece->next;
        free(piece);
    }
}
