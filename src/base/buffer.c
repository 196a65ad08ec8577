#include "base/buffer.h"

#include "base/cleanup.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <string.h>

enum { READ_SIZE = 16 << 10 };

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

char *buffer_reserve(struct buffer *buffer, size_t size)
{
    if (buffer->failed || size > SIZE_MAX / 4 - buffer->size) {
        buffer->failed = true;
        return NULL;
    }
    size_t needed = buffer->size + size + 1;
    if (needed > buffer->capacity || !buffer->data) {
        size_t capacity = needed > buffer->capacity * 2 ? needed : buffer->capacity * 2;
        char *data = realloc(buffer->data, capacity);
        if (!data) {
            buffer->failed = true;
            return NULL;
        }
        data[buffer->size] = '\0';
        buffer->data = data;
        buffer->capacity = capacity;
    }
    return buffer->data + buffer->size;
}

void buffer_commit(struct buffer *buffer, size_t size)
{
    buffer->size += size;
    buffer->data[buffer->size] = '\0';
}

void buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
    char *room = size ? buffer_reserve(buffer, size) : NULL;
    if (!room)
        return;
    memcpy(room, bytes, size);
    buffer_commit(buffer, size);
}

void buffer_append_text(struct buffer *buffer, const char *text)
{
    buffer_append(buffer, text, strlen(text));
}

void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments)
{
    char usual[512];
    AUTO(free_p) char *longer = NULL;
    va_list again;
    va_copy(again, arguments);
    int size = vsnprintf(usual, sizeof usual, format, arguments);
    bool fits = size >= 0 && (size_t)size < sizeof usual;
    if (!fits && (size = vasprintf(&longer, format, again)) < 0)
        longer = NULL;
    va_end(again);
    buffer->failed |= size < 0;
    buffer_append(buffer, fits ? usual : longer, size < 0 ? 0 : (size_t)size);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(buffer, format, arguments);
    va_end(arguments);
}

void buffer_append_listed(struct buffer *buffer, const char *item)
{
    if (buffer->size)
        buffer_append_text(buffer, ", ");
    buffer_append_text(buffer, item);
}

void buffer_truncate(struct buffer *buffer, size_t size)
{
    if (size >= buffer->size)
        return;
    buffer->size = size;
    buffer->data[size] = '\0';
}

void buffer_drop_front(struct buffer *buffer, size_t size)
{
    if (size == 0)
        return;
    memmove(buffer->data, buffer->data + size, buffer->size - size);
    buffer_truncate(buffer, buffer->size - size);
}

const char *buffer_text(const struct buffer *buffer)
{
    return buffer->data ? buffer->data : "";
}

int buffer_read_fd(struct buffer *buffer, int fd, size_t limit)
{
    while (buffer->size <= limit) {
        char *room = buffer_reserve(buffer, READ_SIZE);
        if (!room)
            return -ENOMEM;
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, room, READ_SIZE));
        if (got <= 0)
            return got < 0 ? -errno : 0;
        buffer_commit(buffer, (size_t)got);
    }
    return -EFBIG;
}

int buffer_read_file(struct buffer *buffer, const char *path, size_t limit)
{
    AUTO(close_p) int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : buffer_read_fd(buffer, fd, limit);
}

static ssize_t append_from_stream(void *context, const char *bytes, size_t size)
{
    struct buffer *buffer = context;
    buffer_append(buffer, bytes, size);
    return buffer->failed ? 0 : (ssize_t)size;
}

FILE *buffer_stream(struct buffer *buffer)
{
    FILE *stream = fopencookie(buffer, "w", (cookie_io_functions_t){.write = append_from_stream});
    if (stream)
        __fsetlocking(stream, FSETLOCKING_BYCALLER);
    return stream;
}
