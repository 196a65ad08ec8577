/* The routes for a session's files. Bytes pass through in pieces, so a file is never held whole. */
#pragma once

#include "http/call.h"

extern const struct route file_routes[];

/* Answers with the whole of a file, or the range that the query names. */
int files_answer_download(struct call *call, const char *path, sandpool_error **error);

/* A body of unknown length, each way. The first answers the call with its first piece, and exchange_end_writing
 * follows. */
struct attachment {
    struct call *call;
    const char *type;
};
int files_send_piece(void *attachment, const void *bytes, size_t size, sandpool_error **error);
ssize_t files_receive_piece(void *call, const void **bytes, sandpool_error **error);

/* As RFC 3339 writes it, in UTC. */
void files_put_time(struct json_writer *json, const char *key, int64_t seconds, int32_t nanoseconds);
void files_put_time_ms(struct json_writer *json, const char *key, int64_t milliseconds);
