#include "blocks/source.h"

#include <string.h>
#include <unistr.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

static size_t line_of(const char *start, const char *place)
{
    size_t line = 1;
    for (; start < place; start++)
        line += *start == '\n';
    return line;
}

int source_clean(const char *bytes, size_t size, const char *what, struct buffer *text, sandpool_error **error)
{
    if (size == 0)
        return 0;
    const char *bad = memchr(bytes, '\0', size);
    if (bad)
        return fail(error, SANDPOOL_E_INVALID,
                    "%s is binary or UTF-16: line %zu holds a NUL byte; give it as UTF-8 text", what,
                    line_of(bytes, bad));
    if ((bad = (const char *)u8_check((const uint8_t *)bytes, size)))
        return fail(error, SANDPOOL_E_INVALID,
                    "%s is binary or not UTF-8: line %zu holds the byte 0x%02x; give it as UTF-8 text", what,
                    line_of(bytes, bad), (uint8_t)*bad);

    char *room = buffer_reserve(text, size);
    if (!room)
        return fail_memory(error);
    size_t kept = 0;
    for (size_t at = size >= 3 && memcmp(bytes, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0; at < size; at++) {
        if (bytes[at] != '\r')
            room[kept++] = bytes[at];
        else if (at + 1 == size || bytes[at + 1] != '\n')
            room[kept++] = '\n';
    }
    buffer_commit(text, kept);
    return 0;
}
