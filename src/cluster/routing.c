#include "cluster/routing.h"

#include "base/clock.h"
#include "base/digest.h"
#include "base/text.h"
#include "session/durable.h"

#include <poll.h>

/* A list of peers is kept for two seconds, so within this it stops naming one that has gone. */
enum { SEARCH_MS = 5000, SEARCH_PAUSE_MS = 200 };

static int find_home(const struct call *call, const char *session, struct peer *home, sandpool_error **error)
{
    int found = relay_step_of(call) >= RELAY_TO_HOME ? 0 : pool_find_session_home(call->pool, session, home, error);
    return found > 0 ? relay_is_possible(call) : found;
}

static void append_body(const struct call *call, struct buffer *body)
{
    size_t size = 0;
    const char *text = json_object_to_json_string_length(call->body.value, JSON_C_TO_STRING_PLAIN, &size);
    buffer_append(body, text ? text : "", text ? size : 0);
    body->failed |= !text;
}

static int pass_on(struct call *call, const struct peer *peer, enum relay_step step, bool has_read_body,
                   sandpool_error **error)
{
    AUTO(buffer_free) struct buffer body = {0};
    if (has_read_body)
        append_body(call, &body);
    return body.failed ? fail_memory(error) : relay_call(call, peer, step, has_read_body ? &body : NULL, error);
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

/* A name or an identifier is the client's choice, so it bears no mark. Every daemon ranks the others alike for it: the
 * first that has it keeps it, and a new one goes to the first that is ready. */
static int locate_by_name(struct call *call, const char *identifier, bool is_azure, bool has_read_body,
                          sandpool_error **error)
{
    AUTO(buffer_free) struct buffer list = {0};
    AUTO(buffer_free) struct buffer question = {0};
    if (!relay_is_possible(call))
        return 0;
    TRY(pool_list_peers(call->pool, &list, error));
    if (list.size == 0)
        return 0;
    struct peer *peers = BUFFER_ITEMS(&list, struct peer);
    const struct peer *chosen = NULL;
    const struct peer *silent = NULL;
    qsort_r(peers, BUFFER_COUNT(&list, struct peer), sizeof *peers, by_rank, (void *)identifier);
    buffer_append_text(&question, is_azure ? "/azure/session?identifier=" : "/v1/sessions/");
    http_escape(&question, identifier);
    for (size_t i = 0; i < BUFFER_COUNT(&list, struct peer); i++) {
        AUTO(http_reply_free) struct http_reply reply = {0};
        bool is_self = pool_is_self(call->pool, &peers[i]);
        if (!is_self)
            relay_ask(call, &peers[i], "GET", buffer_text(&question), NULL, &reply, NULL);
        if (reply.status == MHD_HTTP_OK)
            return pass_on(call, &peers[i], RELAY_TO_HOME, has_read_body, error);
        if (!is_self && peers[i].is_ready && reply.status != MHD_HTTP_NOT_FOUND && reply.status != MHD_HTTP_BAD_REQUEST)
            silent = &peers[i];
        if (!chosen && peers[i].is_ready && !(is_self && call->draining))
            chosen = &peers[i];
    }
    /* To open another would split the session in two. */
    if (silent)
        return fail(error, SANDPOOL_E_ENGINE, "the daemon %s, which may have this session, did not answer; try again",
                    silent->name);
    return !chosen || pool_is_self(call->pool, chosen) ? 0 : pass_on(call, chosen, RELAY_TO_HOME, has_read_body, error);
}

/* Gives 1 with the one that is named, or else with the first by rank that is ready, or 0. All daemons choose alike, so
 * requests that come at once meet at one of them. */
static int choose_peer(const struct call *call, const char *named, const char *identifier, bool may_be_self,
                       struct peer *chosen, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer list = {0};
    int is_found = 0;
    TRY(pool_list_peers(call->pool, &list, error));
    for (size_t i = 0; i < BUFFER_COUNT(&list, struct peer); i++) {
        const struct peer *peer = &BUFFER_ITEMS(&list, struct peer)[i];
        bool is_self = pool_is_self(call->pool, peer);
        if (!is_self && text_equal(peer->name, named)) {
            *chosen = *peer;
            return 1;
        }
        if (peer->is_ready && (may_be_self || !is_self) &&
            (!is_found || by_rank(peer, chosen, (void *)identifier) < 0)) {
            *chosen = *peer;
            is_found = 1;
        }
    }
    return is_found;
}

static int follow_durable(struct call *call, const struct whereabouts *where, bool has_read_body,
                          sandpool_error **error)
{
    enum relay_step step = relay_step_of(call);
    struct caller caller;
    struct peer peer;
    int is_found = choose_peer(call, where->holder, where->id.text, !call->draining, &peer, error);
    if (is_found <= 0 || pool_is_self(call->pool, &peer))
        return is_found < 0 ? is_found : 0;
    /* Whoever sent it here knew better than this daemon's list. */
    if (step >= RELAY_TO_HOME && !call->draining && !text_equal(peer.name, where->holder))
        return 0;
    TRY(call_waiting_caller(call, &caller, error));
    TRY(where->is_here ? session_hand_over(call->pool, &where->id, caller.cancel_fd, error) : 0);
    return pass_on(call, &peer, step < RELAY_TO_HOME ? RELAY_TO_HOME : step + 1, has_read_body, error);
}

static int locate(struct call *call, const char *word, bool is_azure, bool has_read_body, sandpool_error **error)
{
    const struct caller caller = call_caller(call);
    bool is_name = is_azure || is_session_name(word);
    bool is_shared = call->config->store.bucket;
    struct whereabouts where = {0};
    struct peer home;
    for (int64_t deadline = clock_after_ms(SEARCH_MS); relay_may_follow(call); poll(NULL, 0, SEARCH_PAUSE_MS)) {
        /* With the store out of reach, a session that has a sandbox is still found as any other is. */
        session_locate(&caller, word, is_azure, &where, NULL);
        if (where.is_here ? !(is_shared && where.is_durable && call->draining && call->route->starts_work)
                          : where.is_durable && !is_shared)
            return 0;
        if (!where.is_durable)
            break;
        AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
        call->peer_was_gone = false;
        if (follow_durable(call, &where, has_read_body, &cause) == 0)
            return 0;
        if (!call->peer_was_gone || clock_now() > deadline)
            return fail_with(error, &cause);
    }
    if (is_name)
        return locate_by_name(call, word, is_azure, has_read_body, error);
    int found = find_home(call, word, &home, error);
    return found > 0 ? pass_on(call, &home, RELAY_TO_HOME, has_read_body, error) : found;
}

int routing_pass_on_body(struct call *call, const char *session, sandpool_error **error)
{
    return pool_has_peers(call->pool) ? locate(call, session, false, true, error) : 0;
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
    return found > 0 ? pass_on(call, &deputy, RELAY_HANDED_OVER, false, error) : found;
}

/* Requests for one name all go to the same one, which must not look for that name again. */
bool routing_hand_over_opening(struct call *call, const char *name)
{
    struct peer deputy;
    int is_found = !name ? find_deputy(call, &deputy, NULL)
                   : pool_has_peers(call->pool) && relay_may_follow(call)
                       ? choose_peer(call, "", name, false, &deputy, NULL)
                       : 0;
    return is_found > 0 && pass_on(call, &deputy, name ? RELAY_LAST : RELAY_HANDED_OVER, call->body.value, NULL) == 0;
}

int routing_pass_on(struct call *call, sandpool_error **error)
{
    /* A sandbox's own server has headers and methods that are not relayed. */
    if (!pool_has_peers(call->pool) || call->route->takes)
        return 0;
    if (text_starts_with(call->route->pattern, "/azure/"))
        return locate(call, call_parameter(call, "identifier"), true, false, error);
    if (*call->session)
        return locate(call, call->session, false, false, error);
    return call->draining && call->route->starts_work && call->route->access == ACCESS_TENANT ? hand_over(call, error)
                                                                                              : 0;
}

static int ready_first(const void *left, const void *right)
{
    return ((const struct peer *)right)->is_ready - ((const struct peer *)left)->is_ready;
}

int routing_tell_all(const struct call *call, enum audience audience, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer list = {0};
    AUTO(buffer_free) struct buffer body = {0};
    int result = 0;
    if (relay_step_of(call) >= RELAY_TO_HOME)
        return 0;
    TRY(pool_list_peers(call->pool, &list, error));
    if (list.size > 0 && !relay_is_possible(call))
        return fail(error, SANDPOOL_E_INVALID, "the other daemons cannot be reached from a Unix socket");
    append_body(call, &body);
    /* One that is not ready may be on a lost node, and the rest must not wait for it. */
    if (list.size > 0)
        qsort(list.data, BUFFER_COUNT(&list, struct peer), sizeof(struct peer), ready_first);
    for (size_t i = 0; i < BUFFER_COUNT(&list, struct peer); i++) {
        const struct peer *peer = &BUFFER_ITEMS(&list, struct peer)[i];
        AUTO(http_reply_free) struct http_reply reply = {0};
        AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
        if ((audience == READY_DAEMONS && !peer->is_ready) || pool_is_self(call->pool, peer))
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
