#include "blocks/pieces.h"

#include "base/cleanup.h"
#include "blocks/outline.h"

#include <string.h>
#include <sys/param.h>

static size_t count_lines(const char *text, size_t size)
{
    size_t count = 0;
    for (size_t i = 0; i < size; i++)
        count += text[i] == '\n';
    return count;
}

/* The block inside `parent` that the piece's last line left open, or NULL. A list is opened by its item. */
static cmark_node *open_child(const struct pieces *pieces, cmark_node *parent, const cmark_node *open_fence)
{
    cmark_node *child = cmark_node_last_child(parent);
    if (cmark_node_get_type(child) == CMARK_NODE_LIST)
        child = cmark_node_last_child(child);
    cmark_node_type type = cmark_node_get_type(child);
    bool goes_on = type == CMARK_NODE_BLOCK_QUOTE || type == CMARK_NODE_ITEM || type == CMARK_NODE_PARAGRAPH;
    return child == open_fence || (goes_on && (size_t)cmark_node_get_end_line(child) == pieces->lines) ? child : NULL;
}

/* The block's first line, cut to what opens it. An empty heading stands for a container's contents: it ends at once. */
static void reopen(cmark_node *block, const char *line, struct buffer *preamble)
{
    const char *start = line + cmark_node_get_start_column(block) - 1;
    cmark_node_type type = cmark_node_get_type(block);
    buffer_append(preamble, line, (size_t)(start - line));
    if (type == CMARK_NODE_PARAGRAPH) {
        buffer_printf(preamble, "%c\n", OUTLINE_MASK);
    } else if (type == CMARK_NODE_CODE_BLOCK) {
        buffer_printf(preamble, "%.*s\n", (int)strspn(start, *start == '`' ? "`" : "~"), start);
    } else if (type == CMARK_NODE_BLOCK_QUOTE) {
        buffer_append_text(preamble, ">#\n");
    } else {
        /* The blanks after an item's marker set its indentation, unless the line ends there. */
        size_t marker = strspn(start, "0123456789") + 1;
        size_t blanks = strspn(start + marker, " \t");
        bool is_bare = start[marker + blanks] == '\n';
        buffer_append(preamble, start, is_bare ? marker : marker + blanks);
        buffer_append_text(preamble, !is_bare ? "#\n" : cmark_node_first_child(block) ? " #\n" : "\n");
    }
}

static void write_preamble(const struct pieces *pieces, const cmark_node *open_fence, struct buffer *preamble)
{
    const char *line = buffer_text(&pieces->text);
    int number = 1;
    for (cmark_node *block = open_child(pieces, pieces->tree, open_fence), *inner = NULL; block; block = inner) {
        inner = open_child(pieces, block, open_fence);
        for (; number < cmark_node_get_start_line(block); number++)
            line = strchr(line, '\n') + 1;
        if (!inner || cmark_node_get_start_line(inner) != number)
            reopen(block, line, preamble);
    }
}

bool pieces_next(struct pieces *pieces, size_t least, const cmark_node *open_fence)
{
    struct buffer text = {0};
    if (pieces->tree)
        write_preamble(pieces, open_fence, &text);
    pieces_free(pieces);
    const char *start = pieces->outline + pieces->end;
    size_t size = MIN(least, pieces->size - pieces->end) - 1;
    size += strcspn(start + size, "\n");
    size += start[size] == '\n';
    pieces->end += size;
    pieces->lines_before += pieces->lines - pieces->preamble_lines;
    pieces->preamble_lines = count_lines(text.data, text.size);
    pieces->lines = pieces->preamble_lines + count_lines(start, size);
    buffer_append(&text, start, size);
    pieces->text = text;
    pieces->tree = text.failed ? NULL : cmark_parse_document(text.data, text.size, CMARK_OPT_DEFAULT);
    return pieces->tree;
}

size_t pieces_start_line(const struct pieces *pieces, cmark_node *block)
{
    size_t line = (size_t)cmark_node_get_start_line(block);
    return line > pieces->preamble_lines ? pieces->lines_before + line - pieces->preamble_lines : 0;
}

void pieces_free(struct pieces *pieces)
{
    buffer_free(&pieces->text);
    if (pieces->tree)
        cmark_node_free(TAKE(pieces->tree));
}
