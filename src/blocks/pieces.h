/* Parsing an outline a piece at a time, since cmark's tree takes a hundred times the memory of a dense text.
 *
 * A piece is whole lines. Ahead of them cmark gets a preamble: a few made-up lines that open again the quotes, list
 * items, paragraph or fence that the piece before left open. So each line is parsed as it would be in the whole. */
#pragma once

#include "base/buffer.h"

#include <cmark.h>

/* Start with {outline, size}. */
struct pieces {
    const char *outline;
    size_t size;
    size_t end;            /* of this piece, in the outline */
    size_t lines_before;   /* of the outline, ahead of this piece */
    size_t preamble_lines; /* which the tree's line numbers count too */
    size_t lines;          /* of the preamble and the piece together */
    struct buffer text;    /* those lines */
    cmark_node *tree;
};

/* Parses the next `least` bytes, and the rest of their last line. `open_fence` is the last block of the present tree if
 * that is a fence whose code reaches the piece's end, and otherwise NULL. False if memory runs out. */
bool pieces_next(struct pieces *pieces, size_t least, const cmark_node *open_fence);

/* The outline's line, from 1, on which a block of the tree starts, or 0 if it started in an earlier piece. */
size_t pieces_start_line(const struct pieces *pieces, cmark_node *block);

void pieces_free(struct pieces *pieces);
