#include "backend/kubernetes/websocket.h"

#include "backend/backend.h"

#include <endian.h>
#include <sodium.h>
#include <string.h>
#include <sys/param.h>

enum { FINAL = 0x80, OPCODE = 0x0F, MASKED = 0x80, SHORT_SIZE = 126, LONG_SIZE = 127 };
enum { CONTINUATION = 0, BINARY = 2, CLOSE = 8, PING = 9, PONG = 10 };
enum { STDIN_CHANNEL, STDOUT_CHANNEL, STDERR_CHANNEL };

/* Past this the other end is not reading, and more pongs would only pile up. */
enum { MOST_OUTGOING = 1 << 20 };

void websocket_free(struct websocket *websocket)
{
    buffer_free(&websocket->outgoing);
    buffer_free(&websocket->last_words);
}

static void write_frame(struct buffer *out, uint8_t opcode, const void *bytes, size_t size)
{
    uint8_t mask[4];
    size_t whole = size + (opcode == BINARY);
    uint64_t number = htobe64(whole);
    size_t extra = whole < SHORT_SIZE ? 0 : whole <= UINT16_MAX ? 2 : 8;
    const uint8_t start[] = {FINAL | opcode, MASKED | (extra == 0   ? (uint8_t)whole
                                                       : extra == 2 ? SHORT_SIZE
                                                                    : LONG_SIZE)};
    randombytes_buf(mask, sizeof mask);
    buffer_append(out, start, sizeof start);
    buffer_append(out, (const char *)&number + sizeof number - extra, extra);
    buffer_append(out, mask, sizeof mask);
    buffer_append(out, &(uint8_t){STDIN_CHANNEL}, whole - size);
    buffer_append(out, bytes, size);
    uint8_t *payload = out->failed ? NULL : (uint8_t *)out->data + out->size - whole;
    for (size_t i = 0; payload && i < whole; i++)
        payload[i] ^= mask[i % sizeof mask];
}

void websocket_write(struct websocket *websocket, const char *bytes, size_t size)
{
    write_frame(&websocket->outgoing, BINARY, bytes, size);
}

static void end_frame(struct websocket *websocket)
{
    if ((websocket->header[0] & OPCODE) == PING && websocket->outgoing.size < MOST_OUTGOING)
        write_frame(&websocket->outgoing, PONG, websocket->ping, websocket->ping_size);
    websocket->ping_size = 0;
}

static void take_header_byte(struct websocket *websocket, uint8_t byte)
{
    const uint8_t *header = websocket->header;
    websocket->header[websocket->header_size++] = byte;
    size_t needed = websocket->header_size < 2 ? 2 : header[1] == SHORT_SIZE ? 4 : header[1] == LONG_SIZE ? 10 : 2;
    if (websocket->header_size < needed)
        return;
    websocket->header_size = 0;
    websocket->payload_left = needed == 2 ? header[1] : 0;
    for (size_t i = 2; i < needed; i++)
        websocket->payload_left = websocket->payload_left << 8 | header[i];
    int opcode = header[0] & OPCODE;
    bool is_control = opcode == PING || opcode == PONG;
    websocket->awaits_channel |= opcode == BINARY;
    websocket->has_ended = (header[1] & MASKED) || (is_control ? websocket->payload_left > WEBSOCKET_LONGEST_CONTROL
                                                               : opcode != BINARY && opcode != CONTINUATION);
    if (websocket->payload_left == 0)
        end_frame(websocket);
}

ssize_t websocket_unpack(void *context, char *bytes, size_t size)
{
    struct websocket *websocket = context;
    size_t kept = 0;
    for (size_t at = 0; at < size && !websocket->has_ended;) {
        if (websocket->payload_left == 0) {
            take_header_byte(websocket, (uint8_t)bytes[at++]);
            continue;
        }
        size_t piece = MIN(websocket->payload_left, size - at);
        if ((websocket->header[0] & OPCODE) >= CLOSE) {
            memcpy(websocket->ping + websocket->ping_size, bytes + at, piece);
            websocket->ping_size += piece;
        } else if (websocket->awaits_channel) {
            piece = 1;
            websocket->channel = (uint8_t)bytes[at];
            websocket->awaits_channel = false;
        } else if (websocket->channel == STDOUT_CHANNEL) {
            memmove(bytes + kept, bytes + at, piece);
            kept += piece;
        } else if (websocket->channel == STDERR_CHANNEL) {
            link_keep_words(&websocket->last_words, bytes + at, piece);
        }
        at += piece;
        if ((websocket->payload_left -= piece) == 0)
            end_frame(websocket);
    }
    return kept == 0 && websocket->has_ended ? -1 : (ssize_t)kept;
}
