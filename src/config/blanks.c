#include "config/blanks.h"

#include "base/blanks.h"
#include "base/text.h"

#include <unistr.h>

/* A run of false blanks. */
struct blank {
    ucs4_t first; /* 0 for none */
    size_t line, column;
    bool is_syntax; /* a space in its place would have indented, separated, been trimmed or begun a comment */
};

struct scan {
    const char *start, *next, *end;
    size_t line, column; /* of `next` */
    bool in_comment;
};

static bool is_one_of(const struct scan *scan, const char *place, const char *set)
{
    return place == scan->end || (*place && strchr(set, *place));
}

static ucs4_t peek(const struct scan *scan)
{
    ucs4_t character = 0;
    if (scan->next < scan->end)
        u8_mbtouc(&character, (const uint8_t *)scan->next, (size_t)(scan->end - scan->next));
    return character;
}

static void step(struct scan *scan)
{
    bool ends_line = *scan->next == '\n';
    scan->in_comment |= *scan->next == '#' && (scan->next == scan->start || is_one_of(scan, scan->next - 1, " \t\n"));
    scan->in_comment &= !ends_line;
    scan->line += ends_line;
    scan->column = ends_line ? 1 : scan->column + 1;
    scan->next += u8_mbtouc(&(ucs4_t){0}, (const uint8_t *)scan->next, (size_t)(scan->end - scan->next));
}

static struct blank next_blank(struct scan *scan)
{
    while (scan->next < scan->end && (scan->in_comment || !is_false_blank(peek(scan))))
        step(scan);
    struct blank blank = {peek(scan), scan->line, scan->column,
                          scan->next == scan->start || is_one_of(scan, scan->next - 1, " \t\n:-,[]{}")};
    while (is_false_blank(peek(scan)))
        step(scan);
    blank.is_syntax |= is_one_of(scan, scan->next, " \t\r\n#:,]}");
    return blank;
}

static void describe(struct blank blank, struct buffer *clause)
{
    buffer_printf(clause, "line %zu has ", blank.line);
    false_blank_describe(blank.first, clause);
    buffer_printf(clause, " at column %zu, which YAML does not take for a space; retype it", blank.column);
}

void blanks_explain_failure(const char *text, size_t size, size_t line, struct buffer *clause)
{
    const char *start = size >= 3 && text_starts_with(text, "\xEF\xBB\xBF") ? text + 3 : text;
    struct scan scan = {start, start, text + size, 1, 1, false};
    struct blank best = {0};
    /* libyaml often notices only some lines later, so one before the failure beats one after it. */
    for (struct blank blank; best.line != line && (blank = next_blank(&scan)).first;)
        if (blank.line == line || (blank.is_syntax && (!best.first || (blank.line < line && blank.line > best.line))))
            best = blank;
    if (best.first)
        describe(best, clause);
}

void blanks_find_misread(const yaml_document_t *document, struct buffer *clause)
{
    for (const yaml_node_t *node = document->nodes.start; node < document->nodes.top; node++) {
        if (node->type != YAML_SCALAR_NODE || node->data.scalar.style != YAML_PLAIN_SCALAR_STYLE)
            continue;
        const char *text = (const char *)node->data.scalar.value;
        struct scan scan = {
            text, text, text + node->data.scalar.length, node->start_mark.line + 1, node->start_mark.column + 1, false};
        for (struct blank blank; (blank = next_blank(&scan)).first;) {
            if (!blank.is_syntax)
                continue;
            /* The lines of a value are joined, so one past its first can only have come from the last or between. */
            if (node->end_mark.line > node->start_mark.line && scan.next == scan.end) {
                blank.line = node->end_mark.line + 1;
                blank.column = node->end_mark.column;
            }
            describe(blank, clause);
            buffer_append_text(clause, ", or put the value in quotes if it is meant");
            return;
        }
    }
}
