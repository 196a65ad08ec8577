#include "run/display.h"

#include "base/text.h"
#include "wire/frame.h"

static bool is_base64(const char *text)
{
    size_t letters = strspn(text, NAME_LETTERS "+/");
    size_t padding = strspn(text + letters, "=");
    return letters > 0 && padding <= 2 && !text[letters + padding] && (letters + padding) % 4 == 0 &&
           !strchr(text, '_');
}

bool display_read(const struct buffer *display, size_t *room, sandpool_result *result, sandpool_block *block)
{
    enum { COST_OF_AN_ITEM = 1024 };
    for (struct frame fields = {.bytes = display->data, .size = display->size}; fields.size > 0;) {
        const char *kind = frame_text(&fields);
        const char *text = frame_text(&fields);
        size_t cost = strlen(text) + COST_OF_AN_ITEM;
        const char *copy = fields.malformed || cost > *room ? NULL : arena_text(&result->arena, text);
        if (!copy)
            return false;
        *room -= cost;
        if (text_equal(kind, "repr"))
            block->value = copy;
        else if (text_equal(kind, "json"))
            block->value_json = copy;
        else if (text_equal(kind, "png") && is_base64(copy))
            buffer_append(&block->images, (const void *)&copy, sizeof copy);
    }
    return !display->failed && !block->images.failed;
}
