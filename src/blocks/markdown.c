/* cmark decides what is a fence, from an outline of the reply. Tags and code are read from the reply itself. */
#include "blocks/markdown.h"

#include "base/text.h"
#include "blocks/outline.h"
#include "blocks/pieces.h"

#include <sandpool/request.h>
#include <strings.h>

#define TAG_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+#.-"

enum {
    PIECE_SIZE = 8 << 10,
    MAX_NODES = 1 << 20, /* one for each paragraph, list, list item and quote */
};

DEFINE_RELEASE(cmark_iter, cmark_iter_free)

struct search {
    const char *text;
    const char *outline;
    size_t size;
    size_t at; /* where `outline_line` starts */
    size_t outline_line;
    size_t line;          /* the reply's own count at that place */
    size_t closing_line;  /* in the outline: the one after the last fence's code */
    struct buffer fences; /* of struct fence, each owning its code */
    struct {
        size_t line_start, start; /* where its first line and its marks begin */
        struct buffer code;       /* whose bytes the fence points to */
        const cmark_node *open;   /* its node, if the piece ends inside its code */
    } last;
    size_t nodes;
    struct fence stray;
    bool thinking;
    bool any_think_tag;
};

static size_t outline_line_length(const struct search *search)
{
    return strcspn(search->outline + search->at, "\n");
}

static void pass_line(struct search *search)
{
    size_t end = search->at + outline_line_length(search);
    for (end += end < search->size; search->at < end; search->at++)
        search->line += search->text[search->at] == '\n';
    search->outline_line++;
}

static bool at_tag(const char *text, const char *opening)
{
    size_t length = strlen(opening);
    return strncasecmp(text, opening, length) == 0 &&
           (text[length] == '>' || strncasecmp(text + length, "ing>", 4) == 0);
}

/* A tag in the middle of a sentence is only being talked about, unless it closes one that is open. */
static void note_think_tags(struct search *search, size_t end)
{
    bool line_start = true;
    for (const char *place = search->text + search->at; place < search->text + end; place++) {
        if (*place == '<' && line_start && at_tag(place, "<think")) {
            search->thinking = search->any_think_tag = true;
        } else if (*place == '<' && (search->thinking || line_start) && at_tag(place, "</think")) {
            /* Some models' templates put the opening tag in the prompt, so the reply holds only the closing one. */
            for (size_t i = 0; !search->any_think_tag && i < BUFFER_COUNT(&search->fences, struct fence); i++)
                BUFFER_ITEMS(&search->fences, struct fence)[i].draft = true;
            search->thinking = false;
            search->any_think_tag = true;
        }
        line_start = *place == '\n' || (line_start && (*place == ' ' || *place == '\t'));
    }
}

/* Notes the first line of prose that ends like an opening fence. Its writer will think that code ran. */
static void note_stray_fence(struct search *search, size_t end)
{
    const char *start = search->text + search->at;
    for (const char *place = start; !search->stray.line && !search->thinking &&
                                    (place = memmem(place, (size_t)(search->text + end - place), "```", 3));) {
        place += strspn(place, "`");
        size_t length = strspn(place, TAG_LETTERS);
        if (length == 0 || length >= sizeof search->stray.tag || place[length + strspn(place + length, " ")] != '\n')
            continue;
        memcpy(search->stray.tag, place, length);
        for (search->stray.line = search->line; start < place; start++)
            search->stray.line += *start == '\n';
    }
}

static void pass_prose(struct search *search, size_t until_line)
{
    while (search->outline_line < until_line && search->at < search->size) {
        size_t end = search->at + outline_line_length(search);
        note_think_tags(search, end);
        note_stray_fence(search, end);
        pass_line(search);
    }
}

/* Each line of cmark's literal is the end of a line of the outline, after any spaces that stand for part of a tab.
 * Those would misalign Python, so a line with the very tabs of its opening fence just loses them. */
static void pass_code(struct search *search, const char *literal, struct buffer *code)
{
    const char *indent = search->text + search->last.line_start;
    size_t indent_size = search->last.start - search->last.line_start;
    bool tabbed = indent_size > 0 && strspn(indent, "\t") == indent_size;
    for (const char *end = NULL; (end = strchr(literal, '\n')); literal = end + 1) {
        const char *line = search->text + search->at;
        size_t length = outline_line_length(search);
        size_t spaces = strspn(literal, " ");
        size_t kept = (size_t)(end - literal) - spaces;
        if (tabbed && strncmp(line, indent, indent_size) == 0) {
            spaces = 0;
            kept = length - indent_size;
        }
        buffer_append(code, literal, spaces);
        buffer_append(code, line + length - kept, kept);
        buffer_append_text(code, "\n");
        pass_line(search);
    }
}

static bool at_closing_fence(const struct search *search, const char *opening)
{
    const char mark[] = {*opening, '\0'};
    const char *closing = search->outline + search->at;
    closing += strspn(closing, " \t>");
    size_t length = strspn(closing, mark);
    char after = closing[length + strspn(closing + length, " \t")];
    return length >= strspn(opening, mark) && (after == '\n' || after == '\0');
}

/* Takes "python" from `python title="a.py"`, `python:a.py` and `{.python}`. */
static void read_tag(const char *opening, struct fence *fence)
{
    const char *info = opening + strspn(opening, *opening == '`' ? "`" : "~");
    info += strspn(info, " \t{.");
    size_t length = strspn(info, TAG_LETTERS);
    if (length == 0)
        length = strcspn(info, " \t\n");
    memcpy(fence->tag, info, length < sizeof fence->tag ? length : sizeof fence->tag - 1);
}

/* cmark has one node for fenced and indented code. Only the indented kind has its first line in its literal. */
static bool is_fenced(cmark_node *node, const char *opening)
{
    if (!text_starts_with(opening, "```") && !text_starts_with(opening, "~~~"))
        return false;
    const char *literal = cmark_node_get_literal(node);
    size_t length = strcspn(opening, "\n");
    return *cmark_node_get_fence_info(node) || strncmp(literal, opening, length) != 0 || literal[length] != '\n';
}

/* Adds to the last fence what this piece has of it. */
static int add_code(struct search *search, const struct pieces *pieces, cmark_node *node, sandpool_error **error)
{
    struct fence *fence = &BUFFER_ITEMS(&search->fences, struct fence)[BUFFER_COUNT(&search->fences, struct fence) - 1];
    pass_code(search, cmark_node_get_literal(node), &search->last.code);
    bool has_room = buffer_reserve(&search->last.code, 0);
    fence->code = search->last.code.data;
    fence->closed = at_closing_fence(search, search->outline + search->last.start);
    search->closing_line = search->outline_line;
    search->last.open = search->at == pieces->end ? node : NULL;
    return has_room ? 0 : fail_memory(error);
}

static int add_fence(struct search *search, const struct pieces *pieces, cmark_node *node, sandpool_error **error)
{
    size_t count = BUFFER_COUNT(&search->fences, struct fence);
    size_t start_line = pieces_start_line(pieces, node);
    pass_prose(search, start_line);
    size_t opening = search->at + (size_t)cmark_node_get_start_column(node) - 1;
    if (opening >= search->size || !is_fenced(node, search->outline + opening))
        return 0;
    /* A list or quote ended the fence before this one, on the very line that looked like its closing fence. */
    if (count > 0 && search->closing_line == start_line)
        BUFFER_ITEMS(&search->fences, struct fence)[count - 1].closed = false;
    if (count == SANDPOOL_MAX_BLOCKS)
        return fail(error, SANDPOOL_E_LIMIT, "the reply has more than %d code blocks, which is the limit; split it",
                    SANDPOOL_MAX_BLOCKS);

    struct fence fence = {.line = search->line, .draft = search->thinking};
    read_tag(search->text + opening, &fence);
    buffer_append(&search->fences, &fence, sizeof fence);
    if (search->fences.failed)
        return fail_memory(error);
    search->last.line_start = search->at;
    search->last.start = opening;
    search->last.code = (struct buffer){0};
    pass_line(search);
    return add_code(search, pieces, node, error);
}

static int search_piece(struct search *search, const struct pieces *pieces, sandpool_error **error)
{
    size_t continued_line = search->last.open ? pieces->preamble_lines : 0;
    search->last.open = NULL;
    AUTO(cmark_iter_free_p) cmark_iter *nodes = cmark_iter_new(pieces->tree);
    for (cmark_event_type event; (event = cmark_iter_next(nodes)) != CMARK_EVENT_DONE;) {
        cmark_node *node = cmark_iter_get_node(nodes);
        cmark_node_type type = cmark_node_get_type(node);
        if (event != CMARK_EVENT_ENTER || type > CMARK_NODE_LAST_BLOCK)
            continue;
        bool is_new = pieces_start_line(pieces, node) > 0;
        if (is_new && ++search->nodes > MAX_NODES)
            return fail(error, SANDPOOL_E_LIMIT,
                        "the reply has more than a million paragraphs, list items and quotes, which is the limit");
        if (type == CMARK_NODE_CODE_BLOCK && is_new)
            TRY(add_fence(search, pieces, node, error));
        else if (type == CMARK_NODE_CODE_BLOCK && search->fences.data &&
                 (size_t)cmark_node_get_start_line(node) == continued_line)
            TRY(add_code(search, pieces, node, error));
    }
    return 0;
}

static void search_free(struct search *search)
{
    for (size_t i = 0; i < BUFFER_COUNT(&search->fences, struct fence); i++)
        free(BUFFER_ITEMS(&search->fences, struct fence)[i].code);
    buffer_free(&search->fences);
}

int markdown_find_fences(const char *text, size_t size, fence_fn *found, void *context, sandpool_error **error)
{
    return markdown_find_fences_by(PIECE_SIZE, text, size, found, context, error);
}

int markdown_find_fences_by(size_t piece_size, const char *text, size_t size, fence_fn *found, void *context,
                            sandpool_error **error)
{
    AUTO(free_p) char *outline = outline_make(text, size);
    if (!outline)
        return fail_memory(error);
    AUTO(search_free)
    struct search search = {.text = text, .outline = outline, .size = size, .outline_line = 1, .line = 1};
    AUTO(pieces_free) struct pieces pieces = {outline, .size = size};
    while (pieces.end < size)
        TRY(pieces_next(&pieces, piece_size, search.last.open) ? search_piece(&search, &pieces, error)
                                                               : fail_memory(error));
    pass_prose(&search, SIZE_MAX);
    for (size_t i = 0; i < BUFFER_COUNT(&search.fences, struct fence); i++)
        TRY(found(&BUFFER_ITEMS(&search.fences, struct fence)[i], context, error));
    return search.stray.line ? found(&search.stray, context, error) : 0;
}
