#include "front/e2b/envelope.h"

#include "base/units.h"

#include <endian.h>
#include <string.h>
#include <sys/param.h>

static int read_header(struct envelope_reader *reader, sandpool_error **error)
{
    uint32_t length = 0;
    memcpy(&length, reader->header + 1, sizeof length);
    if (reader->header[0] != 0)
        return fail(error, SANDPOOL_E_INVALID,
                    "a message starts with the flags %d; send Connect's frames, with no compression",
                    reader->header[0]);
    if ((reader->left = be32toh(length)) > ENVELOPE_LARGEST)
        return fail(error, SANDPOOL_E_LIMIT, "a message of a stream may have at most %s",
                    show_size(ENVELOPE_LARGEST).text);
    return 0;
}

int envelope_feed(struct envelope_reader *reader, const char **bytes, size_t *size, sandpool_error **error)
{
    if (reader->has_message)
        envelope_reader_free(reader);
    for (; *size > 0 && reader->header_size < ENVELOPE_HEADER; --*size) {
        reader->header[reader->header_size++] = (uint8_t) * (*bytes)++;
        TRY(reader->header_size == ENVELOPE_HEADER ? read_header(reader, error) : 0);
    }
    size_t piece = MIN(*size, reader->left);
    TRY(piece ? body_feed(&reader->message, *bytes, piece, error) : 0);
    *bytes += piece;
    *size -= piece;
    if ((reader->left -= piece) > 0 || reader->header_size < ENVELOPE_HEADER)
        return 0;
    TRY(body_end(&reader->message, error));
    return reader->has_message = true;
}

int envelope_end(const struct envelope_reader *reader, sandpool_error **error)
{
    return reader->has_message || reader->header_size == 0
               ? 0
               : fail(error, SANDPOOL_E_INVALID, "the request stops in the middle of a message");
}

void envelope_reader_free(struct envelope_reader *reader)
{
    body_free(&reader->message);
    *reader = (struct envelope_reader){0};
}

void envelope_write(struct buffer *out, uint8_t flags, void (*put)(struct json_writer *json, const void *context),
                    const void *context)
{
    size_t start = out->size;
    buffer_append(out, (const uint8_t[ENVELOPE_HEADER]){flags}, ENVELOPE_HEADER);
    out->failed |= !json_compose(out, put, context);
    if (!out->failed)
        memcpy(out->data + start + 1, &(uint32_t){htobe32((uint32_t)(out->size - start - ENVELOPE_HEADER))}, 4);
}
