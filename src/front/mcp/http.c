#include "front/mcp/http.h"

#include "base/text.h"
#include "cluster/routing.h"
#include "front/mcp/batch.h"
#include "front/mcp/tools.h"
#include "http/answer.h"

#define SESSION_HEADER "Mcp-Session-Id"

enum { LONGEST_NOTICE = 16 << 10 };

static bool headers_match(const struct call *call, json_object *message)
{
    const char *method = json_member_text(message, "method");
    const char *name = json_member_text(json_member(message, "params", json_type_object), "name");
    /* A name is wrapped in base64 only where it is not plain ASCII, and so no tool's. */
    return !*mcp_version_of(message) ||
           (text_equal(call_header(call, "MCP-Protocol-Version"), mcp_version_of(message)) &&
            text_equal(call_header(call, "Mcp-Method"), method) &&
            (!text_equal(method, "tools/call") || text_equal(call_header(call, "Mcp-Name"), name) ||
             !mcp_has_tool(name)));
}

/* Gives 0 or an mcp_code. Revisions are dates, and clients name theirs in a header only from 2025-06-18. */
static int write_answer(struct call *call, const struct mcp_call *message, struct json_answer *document)
{
    if (mcp_is_batch(message->message) &&
        strcmp(call_header(call, "MCP-Protocol-Version"), MCP_LAST_WITH_BATCHES) <= 0) {
        mcp_answer_batch(call->fronts, message, mcp_answer, &document->json, &document->bytes);
        return 0;
    }
    return headers_match(call, message->message)
               ? mcp_answer(call->fronts, message, &document->json)
               : mcp_refuse(message->message, MCP_HEADER_MISMATCH,
                            "MCP-Protocol-Version, Mcp-Method and Mcp-Name must match the body", &document->json);
}

static int serve_mcp(struct call *call, sandpool_error **error)
{
    AUTO(sandpool_request_free_p) sandpool_request *request = NULL;
    AUTO(json_answer_free) struct json_answer document = {0};
    TRY(body_end(&call->body, error));
    TRY(call_new_request(call, &request, error));
    struct mcp_call message = {.message = call->body.value, request, call_header(call, SESSION_HEADER)};
    TRY(routing_pass_on_body(call, mcp_session_of(message.message), error));
    if (call->answered)
        return 0;
    if (mcp_notice(call->fronts, &message)) {
        /* It does not say which daemon runs the request, and one that is not ready may. */
        if (mcp_cancels(message.message) && call->received <= LONGEST_NOTICE)
            routing_tell_all(call, RUNNING_DAEMONS, NULL);
        return answer(call, MHD_HTTP_ACCEPTED, NULL, MHD_create_response_from_buffer(0, NULL, MHD_RESPMEM_PERSISTENT),
                      error);
    }
    TRY(answer_begin(&document, error));
    mcp_enter(call->fronts, &message);
    int code = write_answer(call, &message, &document);
    mcp_leave(call->fronts, &message);
    if (request->found_no_room && !mcp_is_batch(message.message) && routing_hand_over_opening(call, NULL))
        return 0;
    /* An older client takes any other status for a fault of the transport. */
    bool is_plain = code == 0 || (code != MCP_INVALID_REQUEST && !*mcp_version_of(message.message));
    struct MHD_Response *response = answer_take_response(&document);
    /* It names no state here. It only keeps one client's cancellations from another's requests. */
    if (response && text_equal(json_member_text(message.message, "method"), "initialize"))
        MHD_add_response_header(response, SESSION_HEADER, id_random().text);
    return answer(call,
                  is_plain                     ? MHD_HTTP_OK
                  : code == MCP_NO_SUCH_METHOD ? MHD_HTTP_NOT_FOUND
                                               : MHD_HTTP_BAD_REQUEST,
                  "application/json", response, error);
}

const struct route mcp_routes[] = {
    {"POST", "/mcp", serve_mcp, .starts_work = true},
    {0},
};
