#include "blocks/outline.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define BLOCK_MARKS " \t>-+*#=_`~0123456789.)"

enum { MAX_MARKS = 200 }; /* at the start of one line, which bounds the nesting */

/* Whether the line is one opening tag with indented contents. As a list item, it lets a fence in there be a fence. */
static bool opens_indented_element(const char *line, size_t length)
{
    size_t indent = strspn(line, " ");
    if (length < indent + 3 || line[indent] != '<' || !isalpha((unsigned char)line[indent + 1]) ||
        line[length - 1] != '>')
        return false;
    const char *next = line + length + strspn(line + length, "\n");
    return strspn(next, " ") >= MAX(indent + 2, 4) || (indent == 0 && *next == '\t');
}

char *outline_make(const char *text, size_t size)
{
    char *outline = calloc(1, size + 1);
    if (!outline)
        return NULL;
    memset(outline, OUTLINE_MASK, size);
    for (size_t start = 0, length = 0; start < size; start += length + 1) {
        length = strcspn(text + start, "\n");
        size_t marks = strspn(text + start, BLOCK_MARKS);
        marks = marks < MAX_MARKS ? marks : MAX_MARKS;
        memcpy(outline + start, text + start, marks);
        /* A later backtick tells inline code from a fence. */
        const char *backtick = marks ? memchr(text + start + marks, '`', length - marks) : NULL;
        if (backtick)
            outline[backtick - text] = '`';
        if (opens_indented_element(text + start, length))
            memcpy(outline + start + strspn(text + start, " "), (const char[]){'-', ' '}, 2);
        /* Two lines with no marks mean the same to the parser as one, and cost it half. */
        const char *next = text + start + length + (start + length < size);
        bool joins = outline[start] == OUTLINE_MASK && length > 0 && *next && !strchr(BLOCK_MARKS "\n<", *next);
        if (start + length < size && !joins)
            outline[start + length] = '\n';
    }
    return outline;
}
