/* Characters that look like a space or like nothing, and that neither YAML nor JSON takes for one.
 * They come with text that was copied from a web page, a chat or a word processor. */
#pragma once

#include "base/buffer.h"

#include <stdint.h>

bool is_false_blank(uint32_t character);

/* Appends such as "a no-break space (U+00A0)". */
void false_blank_describe(uint32_t character, struct buffer *text);
