#include "server/routing.h"

#include "base/digest.h"
#include "base/text.h"

static int pass_on(struct call *call, const struct peer *peer, enum relay_step step, sandpool_error **error)
{
    return relay_begin(call, peer, step,
                       *call_header(call, MHD_HTTP_HEADER_TRANSFER_ENCODING) ? -1 : (int64_t)call_announced_size(call),
                       error);
}

static int find_holder(const struct call *call, const char *session, struct peer *holder, sandpool_error **error)
{
    int found = relay_step_of(call) == RELAY_TO_HOLDER ? 0 : pool_find_holder(call->pool, session, holder, error);
    return found > 0 ? relay_is_possible(call) : found;
}

static int locate_by_id(struct call *call, sandpool_error **error)
{
    struct peer holder;
    int found = find_holder(call, call->session, &holder, error);
    return found > 0 ? pass_on(call, &holder, RELAY_TO_HOLDER, error) : found;
}

static const char *body_text(const struct call *call, size_t *size)
{
    return json_object_to_json_string_length(call->body.value, JSON_C_TO_STRING_PLAIN, size);
}

static int pass_on_body(struct call *call, const struct peer *peer, enum relay_step step, sandpool_error **error)
{
    size_t size = 0;
    const char *text = body_text(call, &size);
    TRY(text ? relay_begin(call, peer, step, (int64_t)size, error) : fail_memory(error));
    relay_feed(call->relay, text, size);
    return 0;
}

int routing_pass_on_body(struct call *call, const char *session, sandpool_error **error)
{
    struct peer holder;
    int found = find_holder(call, session, &holder, error);
    return found > 0 ? pass_on_body(call, &holder, RELAY_TO_HOLDER, error) : found;
}

static struct digest rank(const struct peer *peer, const char *identifier)
{
    AUTO(buffer_free) struct buffer both = {0};
    buffer_printf(&both, "%s/%s", peer->name, identifier);
    return digest_of(buffer_text(&both), both.size);
}

static int by_rank(const void *left, const void *right, void *identifier)
{
    return strcmp(rank(left, identifier).text, rank(right, identifier).text);
}

/* An identifier is the client's choice, so it bears no mark. Every daemon ranks the others alike for it: the first that
 * has it keeps it, and a new one goes to the first that is ready. */
static int locate_by_identifier(struct call *call, sandpool_error **error)
{
    const char *identifier = call_parameter(call, "identifier");
    AUTO(buffer_free) struct buffer list = {0};
    AUTO(buffer_free) struct buffer question = {0};
    if (pool_find_session(call->pool, call->tenant, identifier, &(struct id){0}, NULL) == 0 || !relay_is_possible(call))
        return 0;
    TRY(pool_list_peers(call->pool, &list, error));
    if (list.size == 0)
        return 0;
    struct peer *peers = BUFFER_ITEMS(&list, struct peer);
    const struct peer *chosen = NULL;
    const struct peer *silent = NULL;
    qsort_r(peers, BUFFER_COUNT(&list, struct peer), sizeof *peers, by_rank, (void *)identifier);
    buffer_append_text(&question, "/azure/session?identifier=");
    http_escape(&question, identifier);
    for (size_t i = 0; i < BUFFER_COUNT(&list, struct peer); i++) {
        AUTO(http_reply_free) struct http_reply reply = {0};
        bool is_self = pool_is_self(call->pool, &peers[i]);
        if (!is_self)
            relay_ask(call, &peers[i], "GET", buffer_text(&question), NULL, &reply, NULL);
        if (reply.status == MHD_HTTP_OK)
            return pass_on(call, &peers[i], RELAY_TO_HOLDER, error);
        if (!is_self && peers[i].is_ready && reply.status != MHD_HTTP_NOT_FOUND && reply.status != MHD_HTTP_BAD_REQUEST)
            silent = &peers[i];
        if (!chosen && peers[i].is_ready && !(is_self && call->draining))
            chosen = &peers[i];
    }
    /* To open another would split the session in two. */
    if (silent)
        return fail(error, SANDPOOL_E_ENGINE, "the daemon %s, which may have this session, did not answer; try again",
                    silent->name);
    return !chosen || pool_is_self(call->pool, chosen) ? 0 : pass_on(call, chosen, RELAY_TO_HOLDER, error);
}

/* Gives 1 with any other daemon that is ready, or 0. A call is handed over only once. */
static int find_deputy(const struct call *call, struct peer *deputy, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer list = {0};
    if (relay_step_of(call) == RELAY_NONE && relay_is_possible(call))
        TRY(pool_list_peers(call->pool, &list, error));
    size_t count = BUFFER_COUNT(&list, struct peer);
    for (size_t i = 0, first = randombytes_uniform((uint32_t)count); i < count; i++) {
        const struct peer *peer = &BUFFER_ITEMS(&list, struct peer)[(first + i) % count];
        if (peer->is_ready && !pool_is_self(call->pool, peer)) {
            *deputy = *peer;
            return 1;
        }
    }
    return 0;
}

static int hand_over(struct call *call, sandpool_error **error)
{
    struct peer deputy;
    int found = find_deputy(call, &deputy, error);
    return found > 0 ? pass_on(call, &deputy, RELAY_HANDED_OVER, error) : found;
}

bool routing_hand_over_body(struct call *call)
{
    struct peer deputy;
    return find_deputy(call, &deputy, NULL) > 0 && pass_on_body(call, &deputy, RELAY_HANDED_OVER, NULL) == 0;
}

int routing_pass_on(struct call *call, sandpool_error **error)
{
    if (!pool_has_peers(call->pool))
        return 0;
    if (text_starts_with(call->route->pattern, "/azure/"))
        return locate_by_identifier(call, error);
    if (*call->session)
        return locate_by_id(call, error);
    return call->draining && call->route->starts_work && call->route->access == ACCESS_TENANT ? hand_over(call, error)
                                                                                              : 0;
}

int routing_tell_all(const struct call *call, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer list = {0};
    AUTO(buffer_free) struct buffer body = {0};
    size_t size = 0;
    int result = 0;
    if (relay_step_of(call) == RELAY_TO_HOLDER)
        return 0;
    TRY(pool_list_peers(call->pool, &list, error));
    if (list.size > 0 && !relay_is_possible(call))
        return fail(error, SANDPOOL_E_INVALID, "the other daemons cannot be reached from a Unix socket");
    const char *text = body_text(call, &size);
    buffer_append(&body, text, text ? size : 0);
    for (size_t i = 0; i < BUFFER_COUNT(&list, struct peer); i++) {
        const struct peer *peer = &BUFFER_ITEMS(&list, struct peer)[i];
        AUTO(http_reply_free) struct http_reply reply = {0};
        AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
        if (!peer->is_ready || pool_is_self(call->pool, peer))
            continue;
        if (relay_ask(call, peer, call->route->method, call->route->pattern, &body, &reply, &cause) == 0 &&
            reply.status / 100 == 2)
            continue;
        if (result == 0)
            result = fail(error, SANDPOOL_E_ENGINE, "%s: %s", peer->name,
                          cause ? sandpool_error_message(cause) : json_member_text(reply.json, "detail"));
    }
    return result;
}
