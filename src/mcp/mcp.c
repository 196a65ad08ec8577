#include "mcp/mcp.h"

#include "base/lock.h"
#include "base/text.h"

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

const char *mcp_session_of(json_object *message)
{
    return json_member_text(json_member(params_of(message), "arguments", json_type_object), "session");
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

bool mcp_notice(struct mcp *mcp, const struct mcp_call *call)
{
    const char *method = json_member_text(call->message, "method");
    bool is_reply = json_object_object_get_ex(call->message, "result", NULL) ||
                    json_object_object_get_ex(call->message, "error", NULL);
    if (!is_reply && (!*method || json_object_object_get_ex(call->message, "id", NULL)))
        return false;
    json_object *id = text_equal(method, MCP_CANCELLED) ? id_of(params_of(call->message), "requestId") : NULL;
    HOLD(&mcp->lock);
    for (struct mcp_call *other = mcp->calls; id && *call->connection && other; other = other->next)
        if (tenant_equal(other->request->tenant, call->request->tenant) &&
            text_equal(other->connection, call->connection) && json_object_equal(id_of(other->message, "id"), id))
            sandpool_request_cancel(other->request);
    return true;
}

static void open_answer(json_object *message, const char *key, struct json_writer *json)
{
    json_object *id = id_of(message, "id");
    json_open(json, NULL, '{');
    json_put_text(json, "jsonrpc", "2.0");
    if (json_object_is_type(id, json_type_int))
        json_put_integer(json, "id", json_object_get_int64(id));
    else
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
