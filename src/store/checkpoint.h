/* A checkpoint's bytes: facts in JSON, and then sections that only a sandbox can read. They are compressed, and perhaps
 * encrypted. docs/checkpoints.md has the format. */
#pragma once

#include "base/buffer.h"
#include "base/bytes.h"
#include "store/keys.h"

/* Random, and part of the bytes. A manifest names it, so that no other checkpoint can be passed off for this one. */
struct mark {
    char text[2 * crypto_secretstream_xchacha20poly1305_HEADERBYTES + 1];
};

/* What a section could not take. */
struct section_note {
    int64_t count;
    struct buffer names; /* each ended by a NUL */
};

enum { MOST_NOTE_BYTES = 16 << 10 };

struct checkpoint_writer;

int writer_open(const struct store_keys *keys, struct byte_sink sink, const char *facts, struct mark *mark,
                struct checkpoint_writer **writer, sandpool_error **error);
struct byte_sink writer_sink(struct checkpoint_writer *writer); /* for the present section */
int writer_end_section(struct checkpoint_writer *writer, const struct section_note *note, sandpool_error **error);
int writer_finish(struct checkpoint_writer *writer, sandpool_error **error);
void writer_free(struct checkpoint_writer *writer);
DEFINE_RELEASE(struct checkpoint_writer, writer_free)

/* A reader trusts nothing. It fails with SANDPOOL_E_INVALID for bytes that are damaged or too many. */
struct checkpoint_reader;

/* `mark` may be NULL. `most` bounds the bytes once they are decompressed. */
int checkpoint_open(const struct store_keys *keys, struct byte_source source, const struct mark *mark, uint64_t most,
                    struct checkpoint_reader **reader, sandpool_error **error);
void checkpoint_allow(struct checkpoint_reader *reader, uint64_t most); /* in place of that */
bool checkpoint_has_old_key(const struct checkpoint_reader *reader);    /* or none, where it would now get one */
const char *checkpoint_facts(const struct checkpoint_reader *reader);

/* Gives 1 if another section follows, or 0 once the whole checkpoint has proved sound. It skips what is left of the
 * present one. */
int checkpoint_next_section(struct checkpoint_reader *reader, sandpool_error **error);

/* It ends only once the section's checksum has held. From then on there is its note. */
struct byte_source checkpoint_source(struct checkpoint_reader *reader);
const struct section_note *checkpoint_note(const struct checkpoint_reader *reader);

void checkpoint_close(struct checkpoint_reader *reader);
DEFINE_RELEASE(struct checkpoint_reader, checkpoint_close)

/* Writes all of a reader that has just been opened, as a new checkpoint. */
int checkpoint_copy(struct checkpoint_reader *reader, const struct store_keys *keys, struct byte_sink sink,
                    struct mark *mark, sandpool_error **error);

#define fail_damaged(error, reason) \
    fail_named(error, SANDPOOL_E_INVALID, "checkpoint_damaged", "the checkpoint is damaged: %s", reason)
