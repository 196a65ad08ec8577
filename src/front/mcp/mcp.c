#include "front/mcp/mcp.h"

#include "base/lock.h"
#include "base/text.h"
#include "front/mcp/tools.h"

#include <sandpool/sandpool.h>

#define MODERN "2026-07-28"
#define INSTRUCTIONS "Runs code in a sandbox. Start with run_code."

static const char *const older_versions[] = {"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"};

static json_object *params_of(json_object *message)
{
    return json_member(message, "params", json_type_object);
}

static json_object *id_of(json_object *object, const char *key)
{
    json_object *id = json_member(object, key, json_type_int);
    return id ? id : json_member(object, key, json_type_string);
}

const char *mcp_version_of(json_object *message)
{
    return json_member_text(json_member(params_of(message), "_meta", json_type_object), MCP_META "protocolVersion");
}

bool mcp_is_batch(json_object *message)
{
    size_t count = json_object_is_type(message, json_type_array) ? json_object_array_length(message) : 0;
    return count > 0 && count <= MCP_LARGEST_BATCH;
}

/* A batch's members in turn, or else the message itself. False past the last. */
static bool find_member(json_object *message, size_t index, json_object **member)
{
    *member = mcp_is_batch(message) ? json_object_array_get_idx(message, index) : message;
    return index < (mcp_is_batch(message) ? json_object_array_length(message) : 1);
}

const char *mcp_session_of(json_object *message)
{
    json_object *member = NULL;
    for (size_t i = 0; find_member(message, i, &member); i++) {
        const char *session =
            json_member_text(json_member(params_of(member), "arguments", json_type_object), "session");
        if (*session && !text_equal(session, "new"))
            return session;
    }
    return "";
}

void mcp_enter(struct mcp *mcp, struct mcp_call *call)
{
    HOLD(&mcp->lock);
    call->next = mcp->calls;
    mcp->calls = call;
}

void mcp_leave(struct mcp *mcp, struct mcp_call *call)
{
    HOLD(&mcp->lock);
    struct mcp_call **link = &mcp->calls;
    while (*link != call)
        link = &(*link)->next;
    *link = call->next;
}

bool mcp_needs_answer(json_object *message)
{
    bool is_reply =
        json_object_object_get_ex(message, "result", NULL) || json_object_object_get_ex(message, "error", NULL);
    return !is_reply && (!*json_member_text(message, "method") || json_object_object_get_ex(message, "id", NULL));
}

static json_object *id_cancelled_by(json_object *message)
{
    return !mcp_needs_answer(message) && text_equal(json_member_text(message, "method"), "notifications/cancelled")
               ? id_of(params_of(message), "requestId")
               : NULL;
}

bool mcp_cancels(json_object *message)
{
    json_object *member = NULL;
    for (size_t i = 0; find_member(message, i, &member); i++)
        if (id_cancelled_by(member))
            return true;
    return false;
}

static void cancel_by_id(struct mcp_call *call, json_object *id)
{
    json_object *member = NULL;
    for (size_t i = 0; find_member(call->message, i, &member); i++) {
        if (!json_object_equal(id_of(member, "id"), id))
            continue;
        if (mcp_is_batch(call->message))
            call->cancelled_members |= UINT64_C(1) << i;
        else
            sandpool_request_cancel(call->request);
    }
}

bool mcp_notice(struct mcp *mcp, const struct mcp_call *call)
{
    bool needs_answer = false;
    json_object *member = NULL;
    HOLD(&mcp->lock);
    for (size_t i = 0; find_member(call->message, i, &member); i++) {
        json_object *id = id_cancelled_by(member);
        needs_answer |= mcp_needs_answer(member);
        for (struct mcp_call *other = mcp->calls; id && *call->connection && other; other = other->next)
            if (tenant_equal(other->request->tenant, call->request->tenant) &&
                text_equal(other->connection, call->connection))
                cancel_by_id(other, id);
    }
    return !needs_answer;
}

/* An id that is not known is left out. No revision's schema allows the null that plain JSON-RPC has there. */
static void open_answer(json_object *message, const char *key, struct json_writer *json)
{
    json_object *id = id_of(message, "id");
    json_open(json, NULL, '{');
    json_put_text(json, "jsonrpc", "2.0");
    if (json_object_is_type(id, json_type_int))
        json_put_integer(json, "id", json_object_get_int64(id));
    else if (id)
        json_put_text(json, "id", json_object_get_string(id));
    json_open(json, key, '{');
}

static void put_versions(struct json_writer *json, const char *key)
{
    json_open(json, key, '[');
    json_put_text(json, NULL, MODERN);
    for (size_t i = 0; i < COUNT(older_versions); i++)
        json_put_text(json, NULL, older_versions[i]);
    json_close(json, ']');
}

int mcp_refuse(json_object *message, int code, const char *text, struct json_writer *json)
{
    open_answer(message, "error", json);
    json_put_integer(json, "code", code);
    json_put_text(json, "message", text);
    if (code == MCP_UNSUPPORTED_VERSION) {
        json_open(json, "data", '{');
        put_versions(json, "supported");
        json_put_text(json, "requested", mcp_version_of(message));
        json_close(json, '}');
    }
    json_close(json, '}');
    json_close(json, '}');
    return code;
}

static void put_identity(struct json_writer *json, json_object *params, bool is_modern)
{
    static const char server[] = "{\"name\":\"sandpool\",\"version\":\"" SANDPOOL_VERSION "\"}";
    json_put_literal(json, "capabilities", "{\"tools\":{}}");
    json_put_text(json, "instructions", INSTRUCTIONS);
    if (is_modern) {
        put_versions(json, "supportedVersions");
        json_open(json, "_meta", '{');
        json_put_literal(json, MCP_META "serverInfo", server);
        json_close(json, '}');
        return;
    }
    size_t agreed = COUNT(older_versions) - 1;
    while (agreed > 0 && !text_equal(older_versions[agreed], json_member_text(params, "protocolVersion")))
        agreed--;
    json_put_text(json, "protocolVersion", older_versions[agreed]);
    json_put_literal(json, "serverInfo", server);
}

int mcp_answer(struct mcp *mcp, const struct mcp_call *call, struct json_writer *json)
{
    json_object *message = call->message;
    json_object *params = params_of(message);
    const char *method = json_member_text(message, "method");
    bool discovers = text_equal(method, "server/discover");
    bool is_modern = discovers || *mcp_version_of(message);
    bool introduces = discovers || text_equal(method, "initialize");
    bool lists = text_equal(method, "tools/list");
    bool calls = text_equal(method, "tools/call");
    if (json_object_is_type(message, json_type_array))
        return mcp_refuse(message, MCP_INVALID_REQUEST,
                          "a batch holds 1 to 64 messages, and no revision after " MCP_LAST_WITH_BATCHES " has batches",
                          json);
    if (!*method || !id_of(message, "id"))
        return mcp_refuse(message, MCP_INVALID_REQUEST, "a request is one object, with a method and an id", json);
    if (*mcp_version_of(message) && !text_equal(mcp_version_of(message), MODERN))
        return mcp_refuse(message, MCP_UNSUPPORTED_VERSION, "unsupported protocol version", json);
    if (!introduces && !lists && !calls && !text_equal(method, "ping"))
        return mcp_refuse(message, MCP_NO_SUCH_METHOD, "no such method; this server has only tools", json);
    if (calls && !mcp_has_tool(json_member_text(params, "name")))
        return mcp_refuse(message, MCP_INVALID_PARAMS, "no such tool; tools/list names them", json);
    open_answer(message, "result", json);
    if (introduces)
        put_identity(json, params, discovers);
    else if (lists)
        mcp_put_tools(mcp, call, json);
    else if (calls)
        mcp_call_tool(mcp, call, json_member_text(params, "name"), json_member(params, "arguments", json_type_object),
                      json);
    if (is_modern)
        json_put_text(json, "resultType", "complete");
    if (is_modern && (discovers || lists)) {
        json_put_integer(json, "ttlMs", 60000);
        json_put_text(json, "cacheScope", "private");
    }
    json_close(json, '}');
    json_close(json, '}');
    return 0;
}
