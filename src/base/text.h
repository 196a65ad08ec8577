/* Turning untrusted bytes into text that is safe to store or show. */
#pragma once

#include "base/buffer.h"

#include <stdarg.h>
#include <stdint.h>
#include <string.h>

/* Of a name in Python or in a shell, as far as ASCII goes. */
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* Repairs a stream whose characters may be split between pieces. A zeroed one is ready. */
struct text_decoder {
    uint8_t held[4];
    size_t held_size;
};

/* Appends valid UTF-8, with U+FFFD for bad bytes. */
void text_decode(struct text_decoder *decoder, const void *bytes, size_t size, struct buffer *text);
void text_decode_end(struct text_decoder *decoder, struct buffer *text);

/* Both steps, for bytes that are all there. */
void text_repair(const void *bytes, size_t size, struct buffer *text);

/* Appends valid UTF-8 with control characters, other than those in `keep`, spelled as \xNN. With nothing to keep it is
 * one line of ours, and what text_moves_text finds is spelled out too. */
void text_escape(const char *text, size_t size, const char *keep, struct buffer *shown);

/* A repaired and escaped copy for the caller to free, or NULL. */
char *text_line(const char *bytes);

/* The same from a format, cut to a few thousand bytes. */
__attribute__((format(printf, 1, 0))) char *text_format_line(const char *format, va_list arguments);

/* Appends the decoded bytes. False for bad base64, and when memory runs out. */
bool text_decode_base64(const char *text, size_t size, struct buffer *bytes);

/* Appends one more word to a shell line, in quotes where a shell would read it otherwise. */
void text_append_shell_word(struct buffer *line, const char *word);

/* Drops what an editor adds around a one-line file: a byte-order mark, and blanks and line ends after it. */
void text_trim(struct buffer *text);

/* Unicode's own line ends, and the controls that reorder a line. */
static inline bool text_moves_text(uint32_t character)
{
    return (character >= 0x2028 && character <= 0x202E) || (character >= 0x2066 && character <= 0x2069);
}

static inline bool text_equal(const char *left, const char *right)
{
    return strcmp(left, right) == 0;
}

static inline bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool text_is_continuation(char byte)
{
    return ((uint8_t)byte & 0xC0) == 0x80;
}
