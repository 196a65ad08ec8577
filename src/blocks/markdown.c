/* cmark decides what is a fence, but it is given an outline of the reply: a copy of the same length in which all
 * but the marks that shape blocks is masked. So it sees no HTML, which would swallow fences inside XML-style tags,
 * and no links or emphasis, some of which take it quadratic time. Tags and code are read from the reply itself. */
#include "blocks/markdown.h"

#include "base/text.h"

#include <cmark.h>
#include <ctype.h>
#include <sandpool/request.h>
#include <strings.h>
#include <sys/param.h>

#define MASK 'x'
#define BLOCK_MARKS " \t>-+*#=_`~0123456789.)"
#define TAG_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+#.-"

enum {
    MAX_MARKS = 200, /* at the start of one line, which bounds the nesting */
    FEED_SIZE = 16 << 10,
    MAX_ALLOCATIONS = 1 << 20, /* about one for each paragraph, list item and quote */
};

DEFINE_RELEASE(cmark_node, cmark_node_free)
DEFINE_RELEASE(cmark_iter, cmark_iter_free)
DEFINE_RELEASE(cmark_parser, cmark_parser_free)

struct search {
    const char *text;
    const char *outline;
    size_t size;
    size_t at; /* where `outline_line` starts */
    size_t outline_line;
    size_t line;          /* the reply's own count at that place */
    size_t closing_line;  /* in the outline: the one after the last fence's code */
    struct buffer fences; /* of struct fence, each owning its code */
    struct fence stray;
    bool thinking;
    bool any_think_tag;
};

static _Thread_local size_t allocations;

static void *counted_calloc(size_t count, size_t size)
{
    allocations++;
    return cmark_get_default_mem_allocator()->calloc(count, size);
}

static void *plain_realloc(void *memory, size_t size)
{
    return cmark_get_default_mem_allocator()->realloc(memory, size);
}

static cmark_mem counted_memory = {counted_calloc, plain_realloc, free};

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

static void make_outline(const char *text, size_t size, char *outline)
{
    memset(outline, MASK, size);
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
        bool joins = outline[start] == MASK && length > 0 && *next && !strchr(BLOCK_MARKS "\n<", *next);
        if (start + length < size && !joins)
            outline[start + length] = '\n';
    }
}

static int parse_outline(const char *outline, size_t size, cmark_node **document, sandpool_error **error)
{
    allocations = 0;
    AUTO(cmark_parser_free_p) cmark_parser *parser = cmark_parser_new_with_mem(CMARK_OPT_DEFAULT, &counted_memory);
    for (size_t at = 0; at < size && allocations <= MAX_ALLOCATIONS; at += FEED_SIZE)
        cmark_parser_feed(parser, outline + at, size - at < FEED_SIZE ? size - at : FEED_SIZE);
    bool too_many = allocations > MAX_ALLOCATIONS;
    /* Finishing is the only way to have cmark free what it has built. */
    AUTO(cmark_node_free_p) cmark_node *parsed = cmark_parser_finish(parser);
    if (too_many)
        return fail(error, SANDPOOL_E_LIMIT,
                    "the reply has more than a million paragraphs, list items and quotes, which is the limit");
    *document = TAKE(parsed);
    return 0;
}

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
static void pass_code(struct search *search, const char *literal, size_t indent_size, struct buffer *code)
{
    const char *indent = search->text + search->at;
    bool tabbed = indent_size > 0 && strspn(indent, "\t") == indent_size;
    pass_line(search);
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

static int add_fence(struct search *search, cmark_node *node, sandpool_error **error)
{
    size_t count = BUFFER_COUNT(&search->fences, struct fence);
    size_t start_line = (size_t)cmark_node_get_start_line(node);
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
    struct buffer code = {0};
    read_tag(search->text + opening, &fence);
    pass_code(search, cmark_node_get_literal(node), opening - search->at, &code);
    if (!buffer_reserve(&code, 0) || !buffer_reserve(&search->fences, sizeof fence)) {
        buffer_free(&code);
        return fail_memory(error);
    }
    fence.code = code.data;
    fence.closed = at_closing_fence(search, search->outline + opening);
    search->closing_line = search->outline_line;
    buffer_append(&search->fences, &fence, sizeof fence);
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
    AUTO(free_p) char *outline = calloc(1, size + 1);
    if (!outline)
        return fail_memory(error);
    make_outline(text, size, outline);
    AUTO(cmark_node_free_p) cmark_node *document = NULL;
    TRY(parse_outline(outline, size, &document, error));

    AUTO(search_free)
    struct search search = {.text = text, .outline = outline, .size = size, .outline_line = 1, .line = 1};
    AUTO(cmark_iter_free_p) cmark_iter *nodes = cmark_iter_new(document);
    while (cmark_iter_next(nodes) != CMARK_EVENT_DONE)
        if (cmark_node_get_type(cmark_iter_get_node(nodes)) == CMARK_NODE_CODE_BLOCK)
            TRY(add_fence(&search, cmark_iter_get_node(nodes), error));
    pass_prose(&search, SIZE_MAX);
    for (size_t i = 0; i < BUFFER_COUNT(&search.fences, struct fence); i++)
        TRY(found(&BUFFER_ITEMS(&search.fences, struct fence)[i], context, error));
    return search.stray.line ? found(&search.stray, context, error) : 0;
}
