/* Finds the false blanks in YAML that may be why it does not mean what it seems to. */
#pragma once

#include "base/buffer.h"

#include <yaml.h>

/* For a file that failed on `line`. Appends a clause on a false blank of that line, or else on the nearest that stands
 * where a space would be syntax; or nothing. */
void blanks_explain_failure(const char *text, size_t size, size_t line, struct buffer *clause);

/* For a file that was read. The same for the first one that stands so in a value or key with no quotes. */
void blanks_find_misread(const yaml_document_t *document, struct buffer *clause);
