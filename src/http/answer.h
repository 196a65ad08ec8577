/* Writing responses. */
#pragma once

#include "http/call.h"

/* Takes the response over; NULL stands for out of memory. */
int answer(struct call *call, unsigned status, const char *type, struct MHD_Response *response, sandpool_error **error);
int answer_empty(struct call *call, sandpool_error **error);
int answer_bytes(struct call *call, const char *type, const struct buffer *bytes,
                 sandpool_error **error); /* with 200 */
int answer_one_text(struct call *call, unsigned status, const char *key, const char *text, sandpool_error **error);

/* With 200, for bytes that code has written, which no browser may take for a page. */
int answer_attachment(struct call *call, const char *type, struct MHD_Response *response, sandpool_error **error);

/* With 200, for a body that comes bit by bit. */
int answer_stream(struct call *call, const char *type, struct stream_order order, sandpool_error **error);

/* With 101. exchange_await_upgrade follows. */
int answer_upgrade(struct call *call, const char *protocol, bool is_endless, sandpool_error **error);

/* A JSON answer, written between these two calls. */
struct json_answer {
    struct buffer bytes;
    struct json_writer json;
};
int answer_begin(struct json_answer *document, sandpool_error **error);
int answer_end(struct call *call, unsigned status, struct json_answer *document, sandpool_error **error);
struct MHD_Response *answer_take_response(struct json_answer *document); /* in place of answer_end */
void json_answer_free(struct json_answer *document);

/* The HTTP status for an error. */
unsigned answer_status_of(const struct call *call, const sandpool_error *cause);

/* As application/problem+json, or as the route's dialect has it. */
void answer_error(struct call *call, const sandpool_error *cause);

/* That document as a response, for a server that has no call. NULL without memory. */
struct MHD_Response *answer_make_problem(unsigned status, const sandpool_error *cause);

/* Its members, also for an error in the middle of a stream. */
void answer_put_error(struct json_writer *json, const sandpool_error *cause);
