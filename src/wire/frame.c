#include "wire/frame.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

char *inbox_reserve(struct inbox *inbox, size_t size)
{
    buffer_drop_front(&inbox->bytes, inbox->taken);
    inbox->taken = 0;
    return buffer_reserve(&inbox->bytes, size);
}

int inbox_take(struct inbox *inbox, struct frame *frame)
{
    size_t waiting = inbox->bytes.size - inbox->taken;
    if (waiting < FRAME_HEADER)
        return 0;
    const char *header = inbox->bytes.data + inbox->taken;
    uint32_t size = 0;
    memcpy(&size, header + 1, sizeof size);
    size = be32toh(size);
    if (size > FRAME_MAX_PAYLOAD)
        return -1;
    if (waiting - FRAME_HEADER < size)
        return 0;
    *frame = (struct frame){.type = (uint8_t)header[0], .bytes = header + FRAME_HEADER, .size = size};
    inbox->taken += FRAME_HEADER + size;
    return 1;
}

uint64_t frame_number(struct frame *frame)
{
    uint64_t number = 0;
    if (frame->size < sizeof number) {
        frame->malformed = true;
        return 0;
    }
    memcpy(&number, frame->bytes, sizeof number);
    frame->bytes += sizeof number;
    frame->size -= sizeof number;
    return be64toh(number);
}

const char *frame_text(struct frame *frame)
{
    const char *text = frame->bytes;
    size_t length = strnlen(text, frame->size);
    if (length == frame->size) {
        frame->malformed = true;
        return "";
    }
    frame->bytes += length + 1;
    frame->size -= length + 1;
    return text;
}

char **frame_list(struct frame *frame, size_t spare)
{
    uint64_t count = frame_number(frame);
    frame->malformed |= count > frame->size;
    if (frame->malformed)
        return NULL;
    /* Only the texts are copied: many more lists may follow in the same frame. */
    const char *original = frame->bytes;
    for (size_t i = 0; i < count; i++)
        frame_text(frame);
    size_t slots = count + 1 + spare;
    size_t size = (size_t)(frame->bytes - original);
    char **list = frame->malformed ? NULL : calloc(1, slots * sizeof(char *) + size);
    if (!list)
        return NULL;
    char *copy = memcpy(list + slots, original, size);
    for (size_t i = 0; i < count; i++, copy += strlen(copy) + 1)
        list[i] = copy;
    return list;
}

bool frame_complete(const struct frame *frame)
{
    return !frame->malformed && frame->size == 0;
}

void frame_write(struct buffer *out, enum frame_type type, const void *bytes, size_t size)
{
    size_t start = frame_begin(out, type);
    buffer_append(out, bytes, size);
    frame_end(out, start);
}

size_t frame_begin(struct buffer *out, enum frame_type type)
{
    size_t start = out->size;
    const char header[FRAME_HEADER] = {(char)type};
    buffer_append(out, header, sizeof header);
    return start;
}

void frame_add_number(struct buffer *out, uint64_t number)
{
    number = htobe64(number);
    buffer_append(out, &number, sizeof number);
}

void frame_add_numbers(struct buffer *out, const uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        frame_add_number(out, numbers[i]);
}

void frame_add_text(struct buffer *out, const char *text)
{
    buffer_append(out, text, strlen(text) + 1);
}

void frame_add_list(struct buffer *out, const char *const *texts, size_t count)
{
    frame_add_number(out, count);
    for (size_t i = 0; i < count; i++)
        frame_add_text(out, texts[i]);
}

void frame_end(struct buffer *out, size_t start)
{
    if (out->failed)
        return;
    uint32_t size = htobe32((uint32_t)(out->size - start - FRAME_HEADER));
    memcpy(out->data + start + 1, &size, sizeof size);
}
