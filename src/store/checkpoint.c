#include "store/checkpoint.h"

#include "base/text.h"
#include "base/units.h"
#include "wire/frame.h"

#include <arpa/inet.h>
#include <sys/param.h>
#include <zstd.h>

#define MAGIC "sandpool checkpoint "
#define PLAIN_HEAD MAGIC "1 p\n"
#define ENCRYPTED_HEAD MAGIC "1 e\n"

/* Users keep these, so the numbers never change. */
enum record { RECORD_FACTS = 1, RECORD_BYTES = 2, RECORD_SECTION_END = 3, RECORD_END = 4 };

enum {
    HEAD_BYTES = sizeof PLAIN_HEAD - 1,
    MARK_BYTES = crypto_secretstream_xchacha20poly1305_HEADERBYTES,
    SEAL_BYTES = crypto_secretstream_xchacha20poly1305_ABYTES,
    PIECE = 64 << 10,
    /* Below 1, zstd leaves out its entropy coding, which on arrays of numbers costs much and saves little. */
    LEVEL = -1,
    /* Many sessions may be parked at once, and each pays for its own window. */
    WINDOW_LOG = 17,
    LARGEST_WINDOW_LOG = 23,
};

struct checkpoint_writer {
    struct byte_sink sink;
    ZSTD_CCtx *compressor;
    bool encrypts;
    crypto_secretstream_xchacha20poly1305_state cipher;
    struct buffer record;
    size_t filled;
    uint8_t piece[PIECE], sealed[sizeof(uint32_t) + PIECE + SEAL_BYTES];
};

static int pass_piece(struct checkpoint_writer *writer, bool is_last, sandpool_error **error)
{
    size_t size = writer->filled;
    writer->filled = 0;
    if (!writer->encrypts)
        return writer->sink.write(writer->sink.context, writer->piece, size, error);
    memcpy(writer->sealed, &(uint32_t){htonl((uint32_t)size)}, sizeof(uint32_t));
    crypto_secretstream_xchacha20poly1305_push(&writer->cipher, writer->sealed + sizeof(uint32_t), NULL, writer->piece,
                                               size, NULL, 0,
                                               is_last ? crypto_secretstream_xchacha20poly1305_TAG_FINAL : 0);
    return writer->sink.write(writer->sink.context, writer->sealed, sizeof(uint32_t) + size + SEAL_BYTES, error);
}

static int compress(struct checkpoint_writer *writer, const void *bytes, size_t size, ZSTD_EndDirective directive,
                    sandpool_error **error)
{
    ZSTD_inBuffer in = {bytes, size, 0};
    for (size_t held = 1; in.pos < size || (directive == ZSTD_e_end && held > 0);) {
        TRY(writer->filled == PIECE ? pass_piece(writer, false, error) : 0);
        ZSTD_outBuffer out = {writer->piece, PIECE, writer->filled};
        if (ZSTD_isError(held = ZSTD_compressStream2(writer->compressor, &out, &in, directive)))
            return fail_memory(error);
        writer->filled = out.pos;
    }
    return 0;
}

static int write_record(struct checkpoint_writer *writer, enum record type, const void *bytes, size_t size,
                        sandpool_error **error)
{
    uint8_t header[FRAME_HEADER] = {(uint8_t)type};
    memcpy(header + 1, &(uint32_t){htonl((uint32_t)size)}, sizeof(uint32_t));
    TRY(compress(writer, header, sizeof header, ZSTD_e_continue, error));
    return compress(writer, bytes, size, ZSTD_e_continue, error);
}

static int write_head(struct checkpoint_writer *writer, const struct store_keys *keys, struct mark *mark,
                      sandpool_error **error)
{
    uint8_t head[HEAD_BYTES + MARK_BYTES + KEY_ID_BYTES] = {0};
    memcpy(head, keys->encrypts ? ENCRYPTED_HEAD : PLAIN_HEAD, HEAD_BYTES);
    randombytes_buf(head + HEAD_BYTES, MARK_BYTES);
    if ((writer->encrypts = keys->encrypts)) {
        crypto_secretstream_xchacha20poly1305_init_push(&writer->cipher, head + HEAD_BYTES,
                                                        keys->items[0].for_checkpoints);
        memcpy(head + HEAD_BYTES + MARK_BYTES, keys->items[0].id, KEY_ID_BYTES);
    }
    sodium_bin2hex(mark->text, sizeof mark->text, head + HEAD_BYTES, MARK_BYTES);
    return writer->sink.write(writer->sink.context, head, sizeof head, error);
}

int writer_open(const struct store_keys *keys, struct byte_sink sink, const char *facts, struct mark *mark,
                struct checkpoint_writer **writer, sandpool_error **error)
{
    AUTO(writer_free_p) struct checkpoint_writer *made = calloc(1, sizeof *made);
    if (!made || !(made->compressor = ZSTD_createCCtx()))
        return fail_memory(error);
    made->sink = sink;
    ZSTD_CCtx_setParameter(made->compressor, ZSTD_c_compressionLevel, LEVEL);
    ZSTD_CCtx_setParameter(made->compressor, ZSTD_c_windowLog, WINDOW_LOG);
    ZSTD_CCtx_setParameter(made->compressor, ZSTD_c_checksumFlag, 1);
    TRY(write_head(made, keys, mark, error));
    TRY(write_record(made, RECORD_FACTS, facts, strlen(facts), error));
    *writer = TAKE(made);
    return 0;
}

static int write_bytes(void *writer, const void *bytes, size_t size, sandpool_error **error)
{
    return size ? write_record(writer, RECORD_BYTES, bytes, size, error) : 0;
}

struct byte_sink writer_sink(struct checkpoint_writer *writer)
{
    return (struct byte_sink){write_bytes, writer};
}

/* The record goes in the next zstd frame, so that whoever reads it has passed this one's checksum. */
int writer_end_section(struct checkpoint_writer *writer, const struct section_note *note, sandpool_error **error)
{
    buffer_truncate(&writer->record, 0);
    frame_add_number(&writer->record, (uint64_t)note->count);
    buffer_append(&writer->record, note->names.data, MIN(note->names.size, MOST_NOTE_BYTES));
    TRY(writer->record.failed ? fail_memory(error) : compress(writer, "", 0, ZSTD_e_end, error));
    return write_record(writer, RECORD_SECTION_END, writer->record.data, writer->record.size, error);
}

int writer_finish(struct checkpoint_writer *writer, sandpool_error **error)
{
    TRY(write_record(writer, RECORD_END, "", 0, error));
    TRY(compress(writer, "", 0, ZSTD_e_end, error));
    return pass_piece(writer, true, error);
}

void writer_free(struct checkpoint_writer *writer)
{
    ZSTD_freeCCtx(writer->compressor);
    sodium_memzero(&writer->cipher, sizeof writer->cipher);
    buffer_free(&writer->record);
    free(writer);
}

struct checkpoint_reader {
    struct byte_source source;
    const uint8_t *unread; /* of what the source gave last */
    size_t unread_size;

    bool is_encrypted, has_old_key, has_last_piece;
    crypto_secretstream_xchacha20poly1305_state cipher;
    struct buffer sealed, piece;

    ZSTD_DCtx *decompressor;
    ZSTD_inBuffer compressed;
    bool is_between_frames, may_hold_more;
    uint64_t most, total;

    struct inbox records;
    struct frame next; /* with type 0 unless it has been looked at and not used */
    bool is_in_section;
    struct buffer facts;
    struct section_note note;
};

/* Gives 0 at the source's end. */
static int refill(struct checkpoint_reader *reader, sandpool_error **error)
{
    if (reader->unread_size > 0)
        return 1;
    ssize_t got = reader->source.read(reader->source.context, (const void **)&reader->unread, error);
    reader->unread_size = (size_t)MAX(got, 0);
    return (int)MIN(got, 1);
}

static int read_exactly(struct checkpoint_reader *reader, void *bytes, size_t size, sandpool_error **error)
{
    for (size_t filled = 0, part = 0; filled < size; filled += part) {
        int has_more = refill(reader, error);
        TRY(has_more ? has_more : fail_damaged(error, "it is cut short"));
        part = MIN(size - filled, reader->unread_size);
        memcpy((char *)bytes + filled, reader->unread, part);
        reader->unread += part;
        reader->unread_size -= part;
    }
    return 0;
}

static int decrypt_piece(struct checkpoint_reader *reader, sandpool_error **error)
{
    uint32_t size = 0;
    uint8_t tag = 0;
    uint8_t *sealed = (uint8_t *)buffer_reserve(&reader->sealed, PIECE + SEAL_BYTES);
    uint8_t *piece = (uint8_t *)buffer_reserve(&reader->piece, PIECE);
    TRY(sealed && piece ? read_exactly(reader, &size, sizeof size, error) : fail_memory(error));
    size = ntohl(size);
    TRY(size <= PIECE ? read_exactly(reader, sealed, size + SEAL_BYTES, error) : 0);
    if (size > PIECE || crypto_secretstream_xchacha20poly1305_pull(&reader->cipher, piece, NULL, &tag, sealed,
                                                                   size + SEAL_BYTES, NULL, 0))
        return fail_damaged(error, "it has been changed since it was encrypted");
    reader->has_last_piece = tag == crypto_secretstream_xchacha20poly1305_TAG_FINAL;
    reader->compressed = (ZSTD_inBuffer){piece, size, 0};
    return 1;
}

/* Gives 0 at their end. */
static int take_compressed(struct checkpoint_reader *reader, sandpool_error **error)
{
    if (reader->is_encrypted && !reader->has_last_piece)
        return decrypt_piece(reader, error);
    int has_more = refill(reader, error);
    if (has_more > 0 && reader->is_encrypted)
        return fail_damaged(error, "something follows its end");
    reader->compressed = (ZSTD_inBuffer){reader->unread, reader->unread_size, 0};
    reader->unread_size = 0;
    return has_more;
}

/* Gives 0 at the end of the last frame. */
static int decompress(struct checkpoint_reader *reader, sandpool_error **error)
{
    if (reader->compressed.pos == reader->compressed.size && !reader->may_hold_more) {
        int has_more = take_compressed(reader, error);
        if (has_more <= 0)
            return has_more == 0 && !reader->is_between_frames ? fail_damaged(error, "it is cut short") : has_more;
    }
    ZSTD_outBuffer out = {inbox_reserve(&reader->records, 2 * PIECE), 2 * PIECE, 0};
    if (!out.dst)
        return fail_memory(error);
    size_t before = reader->compressed.pos;
    size_t wanted = ZSTD_decompressStream(reader->decompressor, &out, &reader->compressed);
    if (ZSTD_isError(wanted))
        return fail_damaged(error, ZSTD_getErrorName(wanted));
    buffer_commit(&reader->records.bytes, out.pos);
    reader->is_between_frames = wanted == 0;
    reader->may_hold_more = out.pos == out.size && wanted > 0;
    /* zstd has frames that give nothing, and those must not go on for ever either. */
    if ((reader->total += MAX(out.pos, (reader->compressed.pos - before) / 2)) > reader->most)
        return fail_named(error, SANDPOOL_E_INVALID, "checkpoint_too_large",
                          "the checkpoint holds more than %s, which is all that its profile's limits allow",
                          show_size((int64_t)reader->most).text);
    return 1;
}

static int peek(struct checkpoint_reader *reader, sandpool_error **error)
{
    for (int taken = reader->next.type != 0; taken == 0;) {
        taken = inbox_take(&reader->records, &reader->next);
        if (taken < 0 || (taken > 0 && (reader->next.type < 1 || (int)reader->next.type > RECORD_END)))
            return fail_damaged(error, "it holds something that is no record");
        int has_more = taken ? 1 : decompress(reader, error);
        TRY(has_more ? has_more : fail_damaged(error, "it is cut short"));
    }
    return 0;
}

static int take_record(struct checkpoint_reader *reader, struct frame *record, sandpool_error **error)
{
    TRY(peek(reader, error));
    *record = reader->next;
    reader->next.type = 0;
    return (int)record->type;
}

static int read_head(struct checkpoint_reader *reader, const struct store_keys *keys, const struct mark *expected,
                     sandpool_error **error)
{
    uint8_t head[HEAD_BYTES + MARK_BYTES + KEY_ID_BYTES] = {0};
    const struct store_key *key = NULL;
    struct mark mark;
    int read = read_exactly(reader, head, sizeof head, error);
    if (*head && memcmp(head, MAGIC, strlen(MAGIC)) != 0)
        return fail_damaged(error, "it does not start as a checkpoint or an exported session does");
    TRY(read);
    reader->is_encrypted = memcmp(head, ENCRYPTED_HEAD, HEAD_BYTES) == 0;
    if (!reader->is_encrypted && memcmp(head, PLAIN_HEAD, HEAD_BYTES) != 0)
        return fail_damaged(error, "its format is not 1: a newer sandpool wrote it, or it was copied as text");
    sodium_bin2hex(mark.text, sizeof mark.text, head + HEAD_BYTES, MARK_BYTES);
    if (expected && !text_equal(expected->text, mark.text))
        return fail_damaged(error, "another has been put in its place");
    /* A key that is missing can be added again, so that is no reason to give up on the store's own checkpoint. */
    if (keys_choose(keys, reader->is_encrypted ? head + HEAD_BYTES + MARK_BYTES : NULL, &key, error) < 0)
        return expected ? SANDPOOL_E_STORE : fail_damaged(error, "it is encrypted, which an exported session never is");
    reader->has_old_key = key != (keys->encrypts ? &keys->items[0] : NULL);
    if (key)
        crypto_secretstream_xchacha20poly1305_init_pull(&reader->cipher, head + HEAD_BYTES, key->for_checkpoints);
    return 0;
}

int checkpoint_open(const struct store_keys *keys, struct byte_source source, const struct mark *mark, uint64_t most,
                    struct checkpoint_reader **reader, sandpool_error **error)
{
    AUTO(checkpoint_close_p) struct checkpoint_reader *made = calloc(1, sizeof *made);
    struct frame record;
    if (!made || !(made->decompressor = ZSTD_createDCtx()))
        return fail_memory(error);
    made->source = source;
    made->most = most;
    ZSTD_DCtx_setParameter(made->decompressor, ZSTD_d_windowLogMax, LARGEST_WINDOW_LOG);
    TRY(read_head(made, keys, mark, error));
    int type = take_record(made, &record, error);
    TRY(type < 0 || type == RECORD_FACTS ? type : fail_damaged(error, "it does not start with its facts"));
    buffer_append(&made->facts, record.bytes, record.size);
    TRY(made->facts.failed ? fail_memory(error) : 0);
    *reader = TAKE(made);
    return 0;
}

void checkpoint_allow(struct checkpoint_reader *reader, uint64_t most)
{
    reader->most = most;
}

bool checkpoint_has_old_key(const struct checkpoint_reader *reader)
{
    return reader->has_old_key;
}

const char *checkpoint_facts(const struct checkpoint_reader *reader)
{
    return buffer_text(&reader->facts);
}

static ssize_t read_bytes(void *context, const void **bytes, sandpool_error **error)
{
    struct checkpoint_reader *reader = context;
    struct frame record;
    int type = reader->is_in_section ? take_record(reader, &record, error) : 0;
    if (type <= 0)
        return type;
    *bytes = record.bytes;
    if (type == RECORD_BYTES && record.size > 0)
        return (ssize_t)record.size;
    reader->is_in_section = false;
    reader->note.count = (int64_t)(frame_number(&record) & INT32_MAX);
    if (type != RECORD_SECTION_END || record.malformed || record.size > MOST_NOTE_BYTES)
        return fail_damaged(error, "one of its sections has no end");
    buffer_truncate(&reader->note.names, 0);
    buffer_append(&reader->note.names, record.bytes, record.size);
    return reader->note.names.failed ? fail_memory(error) : 0;
}

int checkpoint_next_section(struct checkpoint_reader *reader, sandpool_error **error)
{
    for (const void *skipped = NULL; reader->is_in_section;)
        TRY((int)read_bytes(reader, &skipped, error));
    TRY(peek(reader, error));
    if ((reader->is_in_section = (int)reader->next.type != RECORD_END))
        return 1;
    int has_more = 1;
    while (has_more > 0 && reader->records.taken == reader->records.bytes.size)
        has_more = decompress(reader, error);
    return has_more > 0 ? fail_damaged(error, "something follows its end") : has_more;
}

struct byte_source checkpoint_source(struct checkpoint_reader *reader)
{
    return (struct byte_source){read_bytes, reader};
}

const struct section_note *checkpoint_note(const struct checkpoint_reader *reader)
{
    return &reader->note;
}

void checkpoint_close(struct checkpoint_reader *reader)
{
    ZSTD_freeDCtx(reader->decompressor);
    sodium_memzero(&reader->cipher, sizeof reader->cipher);
    buffer_free(&reader->sealed);
    buffer_free(&reader->piece);
    buffer_free(&reader->records.bytes);
    buffer_free(&reader->facts);
    buffer_free(&reader->note.names);
    free(reader);
}

int checkpoint_copy(struct checkpoint_reader *reader, const struct store_keys *keys, struct byte_sink sink,
                    struct mark *mark, sandpool_error **error)
{
    AUTO(writer_free_p) struct checkpoint_writer *writer = NULL;
    const void *bytes = NULL;
    TRY(writer_open(keys, sink, checkpoint_facts(reader), mark, &writer, error));
    for (int has_section = 0; (has_section = checkpoint_next_section(reader, error)) != 0;) {
        TRY(has_section);
        for (ssize_t size = 0; (size = read_bytes(reader, &bytes, error)) != 0;)
            TRY(size < 0 ? (int)size : write_bytes(writer, bytes, (size_t)size, error));
        TRY(writer_end_section(writer, &reader->note, error));
    }
    return writer_finish(writer, error);
}
