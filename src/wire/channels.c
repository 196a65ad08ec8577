#include "wire/channels.h"

size_t channel_frame_begin(struct buffer *out, uint64_t channel, enum channel_word word)
{
    size_t start = frame_begin(out, FRAME_CHANNEL);
    frame_add_number(out, channel);
    buffer_append(out, &(uint8_t){(uint8_t)word}, 1);
    return start;
}

uint64_t channel_frame_open(struct frame *frame)
{
    uint64_t channel = frame_number(frame);
    frame->malformed |= frame->size == 0;
    if (!frame->malformed) {
        frame->type = (uint8_t)*frame->bytes++;
        frame->size--;
    }
    return channel;
}

void channel_frame_wrap(struct buffer *out, uint64_t channel, struct frame frame)
{
    size_t start = channel_frame_begin(out, channel, (enum channel_word)frame.type);
    buffer_append(out, frame.bytes, frame.size);
    frame_end(out, start);
}

void channel_frame_credit(struct buffer *out, uint64_t channel, uint64_t bytes)
{
    size_t start = channel_frame_begin(out, channel, CHANNEL_CREDIT);
    frame_add_number(out, bytes);
    frame_end(out, start);
}
