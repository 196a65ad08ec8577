#include "run/exception.h"

#include "base/text.h"

#include <sys/param.h>

enum { LONGEST_TYPE = 100, LONGEST_MESSAGE = 1000, SEARCHED_TAIL = 16 << 10 };

static const char *next_line(const char *line)
{
    const char *end = strchr(line, '\n');
    return end ? end + 1 : NULL;
}

/* Reads "TYPE", "TYPE: MESSAGE" or "TYPE [CODE]: MESSAGE". */
static struct exception_summary read_line(const char *line)
{
    size_t size = strspn(line, NAME_LETTERS ".$");
    const char *rest = line + size;
    if (text_starts_with(rest, " ["))
        rest += strcspn(rest, ":\n");
    if (size > LONGEST_TYPE || !strchr(":\n", *rest))
        return (struct exception_summary){0};
    rest += strspn(rest, ": ");
    return (struct exception_summary){line, rest, size, strcspn(rest, "\n")};
}

/* It follows the last frame. */
static struct exception_summary find_in_python(const char *text)
{
    struct exception_summary found = {0};
    bool is_in_frames = false;
    for (const char *line = text; line; line = next_line(line)) {
        if (is_in_frames && *line != ' ')
            found = read_line(line);
        is_in_frames = text_starts_with(line, "  File \"") || (is_in_frames && *line == ' ');
    }
    return found;
}

static bool names_an_error(struct exception_summary summary)
{
    return summary.type_size > 0 && (memmem(summary.type, summary.type_size, "Error", strlen("Error")) ||
                                     memmem(summary.type, summary.type_size, "Exception", strlen("Exception")));
}

/* It stands before the first frame, and its message may have several lines. */
static struct exception_summary find_before_frames(const char *text)
{
    static const char java[] = "Exception in thread \"";
    struct exception_summary found = {0};
    for (const char *line = text; line; line = next_line(line)) {
        if (found.type_size && (text_starts_with(line, "    at ") || text_starts_with(line, "\tat ")))
            return found;
        const char *quote = text_starts_with(line, java) ? strstr(line + strlen(java), "\" ") : NULL;
        struct exception_summary here = read_line(quote ? quote + 2 : line);
        found = names_an_error(here) ? here : found;
    }
    return (struct exception_summary){0};
}

static struct exception_summary find_in_block(const sandpool_block *block)
{
    const struct cell_exception *own = &block->exception;
    if (own->name)
        return (struct exception_summary){own->name, own->message ? own->message : "", strnlen(own->name, LONGEST_TYPE),
                                          own->message ? strlen(own->message) : 0};
    const struct buffer *errors = &block->err.text;
    const char *tail = buffer_text(errors) + errors->size - MIN(errors->size, SEARCHED_TAIL);
    struct exception_summary found = find_in_python(tail);
    return found.type_size ? found : find_before_frames(tail);
}

struct exception_summary exception_of(const sandpool_result *result)
{
    const sandpool_block *block = NULL;
    for (size_t i = 0; (block = sandpool_result_block(result, i)); i++) {
        if (block->status != SANDPOOL_FAILED && block->status != SANDPOOL_OUT_OF_MEMORY)
            continue;
        struct exception_summary found = find_in_block(block);
        found.message_size = MIN(found.message_size, LONGEST_MESSAGE);
        if (found.type_size)
            return found;
    }
    return (struct exception_summary){0};
}
