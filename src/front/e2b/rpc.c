#include "front/e2b/rpc.h"

#include "base/clock.h"
#include "front/e2b/errors.h"
#include "http/answer.h"

#include <string.h>
#include <sys/param.h>

const struct dialect e2b_rpc = {.admit = e2b_admit_access, .answer_error = e2b_answer_rpc_error};

static int check_message(json_object *message, sandpool_error **error)
{
    return !message || json_object_is_type(message, json_type_object)
               ? 0
               : fail(error, SANDPOOL_E_INVALID, "a message must be a JSON object");
}

int rpc_begin(struct call *call, struct visit *visit, sandpool_error **error)
{
    TRY(visit_begin(call, visit, error));
    if (strcasestr(call_header(call, MHD_HTTP_HEADER_CONTENT_TYPE), "proto"))
        return fail_named(error, SANDPOOL_E_INVALID, "unimplemented",
                          "messages are taken as JSON, and not as Protobuf");
    TRY(body_end(&call->body, error));
    return check_message(call->body.value, error);
}

/* One message is held at a time, so only the largest counts. */
static int claim_memory(struct rpc_reader *reader, sandpool_error **error)
{
    struct call *call = reader->call;
    size_t held = reader->envelopes.message.weight.size;
    size_t more = held - MIN(held, reader->claimed);
    reader->claimed += more;
    return more ? clients_hold_body(call->clients, call->head->claim, more, call->config->tenant_count, error) : 0;
}

int rpc_read(struct rpc_reader *reader, json_object **message, sandpool_error **error)
{
    *message = NULL;
    for (int is_whole = 0; !is_whole;) {
        ssize_t size =
            reader->size ? (ssize_t)reader->size : call_read(reader->call, (const void **)&reader->bytes, error);
        if (size <= 0)
            return size < 0 ? (int)size : envelope_end(&reader->envelopes, error);
        reader->size = (size_t)size;
        TRY(is_whole = envelope_feed(&reader->envelopes, &reader->bytes, &reader->size, error));
        TRY(claim_memory(reader, error));
    }
    *message = reader->envelopes.message.value;
    return *message ? check_message(*message, error) : fail(error, SANDPOOL_E_INVALID, "a message is empty");
}

int rpc_read_only_message(struct call *call, sandpool_error **error)
{
    AUTO(rpc_reader_free) struct rpc_reader reader = {.call = call};
    json_object *message = NULL;
    TRY(rpc_read(&reader, &message, error));
    call->body.value = json_object_get(message);
    TRY(rpc_read(&reader, &message, error));
    return call->body.value && !message ? 0 : fail(error, SANDPOOL_E_INVALID, "this call takes exactly one message");
}

void rpc_reader_free(struct rpc_reader *reader)
{
    envelope_reader_free(&reader->envelopes);
}

int64_t rpc_timeout_ms(const struct call *call)
{
    const int64_t longest = 9999999999; /* the protocol allows ten digits */
    int64_t timeout = strtoll(call_header(call, "Connect-Timeout-Ms"), NULL, 10);
    return timeout < 0 ? 0 : MIN(timeout, longest);
}

int64_t rpc_deadline(const struct call *call)
{
    return rpc_timeout_ms(call) ? clock_after_ms(rpc_timeout_ms(call)) : 0;
}

int rpc_answer_nothing(struct call *call, sandpool_error **error)
{
    return answer(call, MHD_HTTP_OK, "application/json",
                  MHD_create_response_from_buffer(2, (void *)"{}", MHD_RESPMEM_PERSISTENT), error);
}
