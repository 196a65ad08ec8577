#include "http/answer.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

int answer(struct call *call, unsigned status, const char *type, struct MHD_Response *response, sandpool_error **error)
{
    if (!response)
        return fail_memory(error);
    if (type)
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    /* A body may hold what the code wrote, which no browser should take for a page. */
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    /* So that a client which keeps its connection goes to another daemon, or leaves its place to one that waits. */
    if (status != MHD_HTTP_SWITCHING_PROTOCOLS && (call->draining || clients_are_crowded(call->clients)))
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
    call->answered = true;
    exchange_answer(call->exchange, status, response);
    return 0;
}

int answer_attachment(struct call *call, const char *type, struct MHD_Response *response, sandpool_error **error)
{
    if (response) {
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_DISPOSITION, "attachment");
        MHD_add_response_header(response, "Content-Security-Policy", "sandbox");
    }
    return answer(call, MHD_HTTP_OK, type, response, error);
}

int answer_stream(struct call *call, const char *type, struct stream_order order, sandpool_error **error)
{
    struct MHD_Response *response = exchange_make_stream(call->exchange, order);
    if (response)
        MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    return answer(call, MHD_HTTP_OK, type, response, error);
}

int answer_upgrade(struct call *call, const char *protocol, bool is_endless, sandpool_error **error)
{
    struct MHD_Response *response = exchange_make_upgrade(call->exchange, is_endless);
    if (response)
        MHD_add_response_header(response, MHD_HTTP_HEADER_UPGRADE, protocol);
    /* A keystroke must not wait for the next. */
    setsockopt(call->head->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return answer(call, MHD_HTTP_SWITCHING_PROTOCOLS, NULL, response, error);
}

int answer_empty(struct call *call, sandpool_error **error)
{
    return answer(call, MHD_HTTP_NO_CONTENT, NULL, MHD_create_response_from_buffer(0, NULL, MHD_RESPMEM_PERSISTENT),
                  error);
}

int answer_bytes(struct call *call, const char *type, const struct buffer *bytes, sandpool_error **error)
{
    return answer(
        call, MHD_HTTP_OK, type,
        bytes->failed ? NULL : MHD_create_response_from_buffer(bytes->size, bytes->data, MHD_RESPMEM_MUST_COPY), error);
}

int answer_begin(struct json_answer *document, sandpool_error **error)
{
    document->json.stream = buffer_stream(&document->bytes);
    return document->json.stream ? 0 : fail_memory(error);
}

void json_answer_free(struct json_answer *document)
{
    if (document->json.stream)
        fclose(document->json.stream);
    buffer_free(&document->bytes);
}

struct MHD_Response *answer_take_response(struct json_answer *document)
{
    fputc('\n', document->json.stream);
    if (!json_finish(&document->json))
        return NULL;
    struct MHD_Response *response =
        MHD_create_response_from_buffer(document->bytes.size, document->bytes.data, MHD_RESPMEM_MUST_FREE);
    if (response)
        document->bytes = (struct buffer){0};
    return response;
}

int answer_end(struct call *call, unsigned status, struct json_answer *document, sandpool_error **error)
{
    return answer(call, status, "application/json", answer_take_response(document), error);
}

int answer_one_text(struct call *call, unsigned status, const char *key, const char *text, sandpool_error **error)
{
    AUTO(json_answer_free) struct json_answer document = {0};
    TRY(answer_begin(&document, error));
    json_open(&document.json, NULL, '{');
    json_put_text(&document.json, key, text);
    json_close(&document.json, '}');
    return answer_end(call, status, &document, error);
}

void answer_put_error(struct json_writer *json, const sandpool_error *cause)
{
    json_put_text(json, "code", sandpool_error_name(cause));
    json_put_text(json, "detail", sandpool_error_message(cause));
    if (*error_run(cause))
        json_put_text(json, "id", error_run(cause));
}

struct MHD_Response *answer_make_problem(unsigned status, const sandpool_error *cause)
{
    AUTO(json_answer_free) struct json_answer document = {0};
    if (answer_begin(&document, NULL) < 0)
        return NULL;
    json_open(&document.json, NULL, '{');
    json_put_text(&document.json, "title", MHD_get_reason_phrase_for(status));
    json_put_integer(&document.json, "status", status);
    answer_put_error(&document.json, cause);
    json_close(&document.json, '}');
    struct MHD_Response *response = answer_take_response(&document);
    if (response)
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, "application/problem+json");
    return response;
}

unsigned answer_status_of(const struct call *call, const sandpool_error *cause)
{
    static const unsigned statuses[] = {
        [-SANDPOOL_E_SYSTEM] = 500,    [-SANDPOOL_E_INVALID] = 400, [-SANDPOOL_E_LIMIT] = 413,
        [-SANDPOOL_E_ENGINE] = 503,    [-SANDPOOL_E_WALL] = 503,    [-SANDPOOL_E_SANDBOX] = 503,
        [-SANDPOOL_E_CANCELLED] = 409, [-SANDPOOL_E_BUSY] = 429,    [-SANDPOOL_E_NOT_FOUND] = 404,
        [-SANDPOOL_E_GONE] = 410,      [-SANDPOOL_E_BUDGET] = 403,  [-SANDPOOL_E_DENIED] = 403,
        [-SANDPOOL_E_AUDIT] = 503,     [-SANDPOOL_E_STORE] = 503,
    };
    sandpool_code code = sandpool_error_code(cause);
    unsigned status = code == SANDPOOL_E_SANDBOX && *call->session ? MHD_HTTP_GONE : statuses[-code];
    status = code == SANDPOOL_E_SYSTEM && error_is_shortage(cause) ? MHD_HTTP_SERVICE_UNAVAILABLE : status;
    return call->refusal ? call->refusal : status;
}

void answer_error(struct call *call, const sandpool_error *cause)
{
    if (call->route && call->route->dialect) {
        call->route->dialect->answer_error(call, cause);
        return;
    }
    unsigned status = answer_status_of(call, cause);
    const char *header[2] = {MHD_HTTP_HEADER_RETRY_AFTER, status == 429 || status == 503 ? "1" : NULL};
    if (call->refusal) {
        header[0] = status == MHD_HTTP_UNAUTHORIZED ? MHD_HTTP_HEADER_WWW_AUTHENTICATE : MHD_HTTP_HEADER_ALLOW;
        header[1] = status == MHD_HTTP_UNAUTHORIZED ? "Bearer" : call->allowed.data;
    }
    struct MHD_Response *response = answer_make_problem(status, cause);
    if (response && header[1])
        MHD_add_response_header(response, header[0], header[1]);
    answer(call, status, NULL, response, NULL);
}
