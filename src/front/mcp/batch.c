#include "front/mcp/batch.h"

#include "base/lock.h"
#include "base/text.h"

#include <sys/epoll.h>

/* The whole answer is held until the last request has ended. */
enum { MOST_ANSWERED_BYTES = 32 << 20 };

static const char *find_objection(json_object *member, size_t answered_bytes)
{
    if (!json_object_is_type(member, json_type_object))
        return "each member of a batch is an object";
    if (text_equal(json_member_text(member, "method"), "initialize"))
        return "initialize cannot be part of a batch";
    if (*mcp_version_of(member))
        return "no revision after " MCP_LAST_WITH_BATCHES " has batches";
    if (answered_bytes > MOST_ANSWERED_BYTES)
        return "this request did not run, since the answers before it passed 32 MiB, the limit for a batch";
    return NULL;
}

static int new_request(const struct mcp_call *batch, sandpool_request **request, sandpool_error **error)
{
    TRY(sandpool_request_new(request, error));
    (*request)->tenant = batch->request->tenant;
    return request_cancel_on(*request, batch->request->watch.cancel_fd, EPOLLIN, error);
}

static bool was_cancelled(struct mcp *mcp, const struct mcp_call *batch, size_t index)
{
    HOLD(&mcp->lock);
    return (batch->cancelled_members >> index & 1) || is_cancelled(batch->request->watch.cancel_fd);
}

static void answer_member(struct mcp *mcp, const struct mcp_call *batch, size_t index, mcp_answer_fn *answer,
                          struct json_writer *json)
{
    AUTO(sandpool_request_free_p) sandpool_request *request = NULL;
    AUTO(sandpool_error_free_p) sandpool_error *error = NULL;
    json_object *member = json_object_array_get_idx(batch->message, index);
    if (new_request(batch, &request, &error) < 0) {
        mcp_refuse(member, MCP_INTERNAL_ERROR, sandpool_error_message(error), json);
        return;
    }
    struct mcp_call call = {.message = member, request, batch->connection};
    /* In this order, a cancellation is either seen here or finds the call. */
    mcp_enter(mcp, &call);
    if (was_cancelled(mcp, batch, index))
        mcp_refuse(member, MCP_INTERNAL_ERROR, "this request was cancelled before its turn", json);
    else
        answer(mcp, &call, json);
    mcp_leave(mcp, &call);
}

void mcp_answer_batch(struct mcp *mcp, const struct mcp_call *batch, mcp_answer_fn *answer, struct json_writer *json,
                      const struct buffer *written)
{
    json_open(json, NULL, '[');
    for (size_t i = 0; i < json_object_array_length(batch->message); i++) {
        json_object *member = json_object_array_get_idx(batch->message, i);
        if (!mcp_needs_answer(member))
            continue;
        const char *objection = find_objection(member, written->size);
        if (objection)
            mcp_refuse(member, MCP_INVALID_REQUEST, objection, json);
        else
            answer_member(mcp, batch, i, answer, json);
    }
    json_close(json, ']');
}
