/* A Connect stream gives the same messages whole and byte by byte. */
#include "front/e2b/envelope.h"
#include "../fuzz.h"

static int read_in_pieces(const uint8_t *data, size_t size, size_t piece, struct buffer *seen)
{
    AUTO(envelope_reader_free) struct envelope_reader reader = {0};
    for (size_t at = 0; at < size; at += piece) {
        const char *bytes = (const char *)data + at;
        for (size_t left = piece; left > 0;) {
            int is_whole = envelope_feed(&reader, &bytes, &left, NULL);
            TRY(is_whole);
            if (is_whole)
                buffer_printf(seen, "<%s>", json_object_to_json_string(reader.message.value));
        }
    }
    return envelope_end(&reader, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(buffer_free) struct buffer whole = {0};
    AUTO(buffer_free) struct buffer pieces = {0};
    /* Bad JSON is the business of the body's own target. */
    if (read_in_pieces(data, size, size, &whole) == 0 && read_in_pieces(data, size, 1, &pieces) == 0)
        assert(strcmp(buffer_text(&whole), buffer_text(&pieces)) == 0);
    return 0;
}
