/* A form gives the same files whole and byte by byte. */
#include "base/multipart.h"
#include "../fuzz.h"

static int begin_file(void *seen, const char *name, bool is_exact, sandpool_error **error)
{
    (void)error;
    buffer_printf(seen, "<%d %s>", is_exact, name);
    return 0;
}

static int take_bytes(void *seen, const char *bytes, size_t size, sandpool_error **error)
{
    (void)error;
    buffer_append(seen, bytes, size);
    return 0;
}

static int read_in_pieces(const uint8_t *data, size_t size, size_t piece, struct buffer *seen)
{
    AUTO(multipart_free) struct multipart form = {.sink = {begin_file, take_bytes, seen}};
    TRY(multipart_begin(&form, "multipart/form-data; boundary=\"b\"", NULL));
    for (size_t at = 0; at < size; at += piece)
        TRY(multipart_feed(&form, (const char *)data + at, piece, NULL));
    return multipart_end(&form, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(buffer_free) struct buffer whole = {0};
    AUTO(buffer_free) struct buffer pieces = {0};
    if (read_in_pieces(data, size, size, &whole) != read_in_pieces(data, size, 1, &pieces))
        abort();
    assert(whole.size == pieces.size && memcmp(buffer_text(&whole), buffer_text(&pieces), whole.size) == 0);
    return 0;
}
