#include "front/e2b/errors.h"

#include "base/text.h"
#include "front/e2b/envelope.h"
#include "http/answer.h"

struct meaning {
    const char *name; /* ours */
    unsigned status;
    const char *code;   /* Connect's */
    const char *phrase; /* that clients look for in the message */
};

static const struct meaning gone = {"", 502, "unavailable", "The sandbox was not found: "};

static const struct meaning named[] = {
    {"unauthorized", 401, "unauthenticated", ""},
    {"unimplemented", 501, "unimplemented", ""},
    {"deadline_exceeded", 504, "deadline_exceeded", ""},
    {"folder_exists", 409, "already_exists", ""},
    {"session_parked", 409, "aborted", ""},
    {"no_space", 507, "resource_exhausted", ""},
    {"is_a_folder", 400, "invalid_argument", "path is a directory: "},
    {"not_a_folder", 400, "invalid_argument", "not a directory: "},
    {"bad_gateway", 502, "unavailable", ""},
    {"connection_refused", 502, "unavailable", "The sandbox is running but port is not open: "},
};

static bool is_gone(const sandpool_error *cause)
{
    sandpool_code code = sandpool_error_code(cause);
    return code == SANDPOOL_E_GONE || code == SANDPOOL_E_SANDBOX ||
           text_equal(sandpool_error_name(cause), "session_not_found");
}

/* Clients take 'unavailable' for a sandbox that has ended, and 'resource_exhausted' for a rate limit. */
static struct meaning meaning_of(const sandpool_error *cause)
{
    for (size_t i = 0; i < COUNT(named); i++)
        if (text_equal(named[i].name, sandpool_error_name(cause)))
            return named[i];
    switch (is_gone(cause) ? SANDPOOL_E_GONE : sandpool_error_code(cause)) {
    case SANDPOOL_E_GONE:
        return gone;
    case SANDPOOL_E_INVALID:
    case SANDPOOL_E_LIMIT:
        return (struct meaning){"", 400, "invalid_argument", ""};
    case SANDPOOL_E_NOT_FOUND:
        return (struct meaning){"", 404, "not_found", ""};
    case SANDPOOL_E_BUSY:
        return (struct meaning){"", 429, "resource_exhausted", ""};
    case SANDPOOL_E_DENIED:
    case SANDPOOL_E_BUDGET:
        return (struct meaning){"", 403, "permission_denied", ""};
    default:
        return (struct meaning){"", 500, "internal", ""};
    }
}

static void put_error(struct json_writer *json, struct meaning meaning, const sandpool_error *cause)
{
    if (meaning.code)
        json_put_text(json, "code", meaning.code);
    else
        json_put_integer(json, "code", meaning.status);
    json_put_format(json, "message", "%s%s", meaning.phrase, sandpool_error_message(cause));
}

static void answer_with(struct call *call, struct meaning meaning, const sandpool_error *cause)
{
    AUTO(json_answer_free) struct json_answer document = {0};
    if (answer_begin(&document, NULL) < 0)
        return;
    json_open(&document.json, NULL, '{');
    put_error(&document.json, meaning, cause);
    json_close(&document.json, '}');
    struct MHD_Response *response = answer_take_response(&document);
    if (response && (meaning.status == 429 || meaning.status == 503))
        MHD_add_response_header(response, MHD_HTTP_HEADER_RETRY_AFTER, "1");
    answer(call, meaning.status, "application/json", response, NULL);
}

void e2b_answer_control_error(struct call *call, const sandpool_error *cause)
{
    unsigned status = answer_status_of(call, cause);
    status = *call->session && is_gone(cause) ? 404 : status == 413 ? 400 : status;
    const char *phrase = status == 401 ? "E2B_API_KEY must be a token of this sandpool daemon: " : "";
    answer_with(call, (struct meaning){.status = status, .phrase = phrase}, cause);
}

void e2b_answer_sandbox_error(struct call *call, const sandpool_error *cause)
{
    struct meaning meaning = meaning_of(cause);
    meaning.code = NULL;
    answer_with(call, meaning, cause);
}

void e2b_put_stream_end(struct json_writer *json, const void *cause)
{
    if (!cause)
        return;
    json_open(json, "error", '{');
    put_error(json, meaning_of(cause), cause);
    json_close(json, '}');
}

void e2b_answer_rpc_error(struct call *call, const sandpool_error *cause)
{
    AUTO(buffer_free) struct buffer end = {0};
    if (!call->route->reads_body) {
        answer_with(call, meaning_of(cause), cause);
        return;
    }
    envelope_write(&end, ENVELOPE_IS_LAST, e2b_put_stream_end, cause);
    answer_bytes(call, ENVELOPE_TYPE, &end, NULL);
}
