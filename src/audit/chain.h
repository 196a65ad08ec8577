/* The end of each record, which ties it to the one before. docs/audit.md has the format. */
#pragma once

#include "base/buffer.h"
#include "base/digest.h"
#include "base/error.h"

enum { AUDIT_FORMAT = 1, CHAIN_MOST_BYTES = 224 /* of that end, with the line's own */ };

/* Every record starts with this. */
#define AUDIT_OPENING "{\"v\":"

/* The latest record of a chain. A zeroed one is the start. */
struct chain_head {
    uint64_t seq;
    struct digest hash;
};

/* Start with a zeroed one, which is no key. */
struct chain_key {
    struct buffer secret;
};

/* Does nothing for a NULL path. */
int chain_key_load(const char *path, struct chain_key *key, sandpool_error **error);
void chain_key_free(struct chain_key *key);

/* Ends a record, which is a JSON object that lacks its closing brace, and its line. Moves `head` on to it. */
void chain_seal(struct buffer *record, const struct chain_key *key, struct chain_head *head);

struct chain_link {
    struct chain_head head;
    struct digest previous;
    bool keyed;
};

/* Reads the end of a line that has no line end. The start of the line need not be there. */
bool chain_read(const char *line, size_t size, struct chain_link *link);

/* For a whole line that chain_read took. */
bool chain_hash_matches(const char *line, size_t size, const struct chain_key *key);
bool chain_follows(const struct chain_link *link, const struct chain_head *head);
