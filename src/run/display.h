/* What a cell showed: its last expression's value, and its figures. */
#pragma once

#include "run/result.h"

/* Takes what is well formed, as far as `room` lasts, and uses that up. Gives false if it left something out. */
bool display_read(const struct buffer *display, size_t *room, sandpool_result *result, sandpool_block *block);
