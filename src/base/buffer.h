/* A growing run of bytes, always followed by a NUL. A zeroed one is empty.
 * When memory runs out, `failed` is set and later appends do nothing: check it once, at the end. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

struct buffer {
    char *data;
    size_t size;
    size_t capacity;
    bool failed;
};

/* Frees the bytes and leaves the buffer empty and usable. */
void buffer_free(struct buffer *buffer);

/* Gives room for `size` more bytes, or NULL. buffer_commit then counts those that were filled. */
char *buffer_reserve(struct buffer *buffer, size_t size);
void buffer_commit(struct buffer *buffer, size_t size);

void buffer_append(struct buffer *buffer, const void *bytes, size_t size);
void buffer_append_text(struct buffer *buffer, const char *text);
__attribute__((format(printf, 2, 3))) void buffer_printf(struct buffer *buffer, const char *format, ...);
__attribute__((format(printf, 2, 0))) void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments);

/* Adds `item` to a list that reads "a, b, c". */
void buffer_append_listed(struct buffer *buffer, const char *item);

void buffer_truncate(struct buffer *buffer, size_t size);
void buffer_drop_front(struct buffer *buffer, size_t size);

/* Never NULL. */
const char *buffer_text(const struct buffer *buffer);

/* Appends all that `fd` holds. Gives 0 or -errno, with -EFBIG as soon as there are more than `limit` bytes. */
int buffer_read_fd(struct buffer *buffer, int fd, size_t limit);
int buffer_read_file(struct buffer *buffer, const char *path, size_t limit);

/* A stream that appends to the buffer, for one thread to use and fclose, or NULL. */
FILE *buffer_stream(struct buffer *buffer);

/* Views of a buffer as an array, grown with buffer_append. */
#define BUFFER_ITEMS(buffer, type) ((type *)(void *)(buffer)->data)
#define BUFFER_COUNT(buffer, type) ((buffer)->size / sizeof(type))
