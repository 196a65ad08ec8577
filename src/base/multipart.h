/* Reads the files out of multipart/form-data as it arrives, holding none of them.
 * libmicrohttpd's own reader misses a name that has no quotes, and knows no filename*. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* RFC 2046 limits a boundary to 70 bytes, and some clients go past that. */
enum { MULTIPART_MOST_HEADERS = 16 << 10, MULTIPART_LONGEST_BOUNDARY = 256 };

/* A negative result ends the reading. Parts with no file name are passed over. */
struct multipart_sink {
    /* `is_exact` is for a name from filename*, which alone has a standard way to hold any character. */
    int (*begin_file)(void *context, const char *name, bool is_exact, sandpool_error **error);
    int (*take_bytes)(void *context, const char *bytes, size_t size, sandpool_error **error);
    void *context;
};

enum multipart_stage { MULTIPART_SKIPPING, MULTIPART_IN_FILE, MULTIPART_IN_HEADERS, MULTIPART_ENDED };

/* Start with one that is zeroed but for its sink. */
struct multipart {
    struct multipart_sink sink;
    enum multipart_stage stage;
    struct buffer held;          /* what may be the start of a delimiter, or of a part's headers */
    struct buffer delimiters[2]; /* the form's, and that of a multipart/mixed part in it */
    size_t depth;
    size_t unwanted; /* bytes of the headers' last line end, which is kept since a delimiter may start with it */
};

/* Takes the request's Content-Type. */
int multipart_begin(struct multipart *form, const char *content_type, sandpool_error **error);

/* After a failure, the form can only be freed. */
int multipart_feed(struct multipart *form, const char *bytes, size_t size, sandpool_error **error);

/* Fails if the closing delimiter has not come. */
int multipart_end(const struct multipart *form, sandpool_error **error);
void multipart_free(struct multipart *form);
