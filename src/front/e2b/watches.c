#include "front/e2b/watches.h"

#include "base/clock.h"
#include "front/e2b/entries.h"
#include "front/e2b/errors.h"
#include "front/e2b/rpc.h"
#include "http/answer.h"
#include "http/follower.h"
#include "session/files.h"
#include "session/streams.h"
#include "session/watchers.h"

static const char started[] = "\0\0\0\0\x0c{\"start\":{}}";
static const char keepalive[] = "\0\0\0\0\x10{\"keepalive\":{}}";
static const struct stream_order stream_order = {MHD_SIZE_UNKNOWN, .heartbeat = keepalive,
                                                 .heartbeat_size = sizeof keepalive - 1, .is_endless = true};

struct change {
    const sandpool_event *event;
    const struct caller *caller;
    const char *folder; /* "" unless the client wants each one's entry */
    struct json_writer *json;
};

static bool is_set(const struct call *call, const char *key)
{
    return json_object_get_boolean(json_member(call->body.value, key, json_type_boolean));
}

static void put_change(struct json_writer *json, const char *key, const struct change *change)
{
    static const char *const types[] = {"CREATE", "WRITE", "REMOVE", "RENAME", "CHMOD"};
    AUTO(buffer_free) struct buffer path = {0};
    const sandpool_event *event = change->event;
    json_open(json, key, '{');
    json_put_text(json, "name", event->path);
    json_put_format(json, "type", "EVENT_TYPE_%s", types[event->change]);
    if (*change->folder && event->change != SANDPOOL_CHANGE_REMOVE && event->change != SANDPOOL_CHANGE_RENAME)
        buffer_printf(&path, "%s/%s", change->folder, event->path);
    /* It may have gone by now. */
    if (path.size)
        e2b_describe(change->caller, path.data, "entry", json, NULL);
    json_close(json, '}');
}

static void put_message(struct json_writer *json, const void *change)
{
    put_change(json, "filesystem", change);
}

static int check_not_lost(const sandpool_event *event, sandpool_error **error)
{
    return event->change == SANDPOOL_CHANGE_OVERFLOW
               ? fail(error, SANDPOOL_E_SYSTEM, "some changes were lost, since they came faster than they were read")
               : 0;
}

/* Gives whether the stream goes on. */
static bool add_message(struct buffer *text, const struct change *change, const sandpool_error *cause)
{
    AUTO(sandpool_error_free_p) sandpool_error *lost = NULL;
    bool goes_on = !cause && change->event->kind == SANDPOOL_EVENT_CHANGE && check_not_lost(change->event, &lost) == 0;
    if (goes_on)
        envelope_write(text, 0, put_message, change);
    else
        envelope_write(text, ENVELOPE_IS_LAST, e2b_put_stream_end, lost ? lost : cause);
    return goes_on;
}

static void translate(struct follower *follower, const sandpool_event *event, const sandpool_error *cause)
{
    follower->has_ended = !add_message(&follower->text, &(struct change){event, .folder = ""}, cause);
}

/* Each entry is a question to the sandbox, which takes a thread to wait for. */
static int follow_with_entries(struct call *call, sandpool_channel *channel, const char *folder, int64_t deadline,
                               sandpool_error **error)
{
    AUTO(buffer_free) struct buffer text = {0};
    struct caller caller;
    TRY(clients_claim(call->clients, call->head->claim, CLAIM_WORK, call->tenant, call->config->tenant_count, error));
    TRY(call_waiting_caller(call, &caller, error));
    TRY(answer_stream(call, ENVELOPE_TYPE, stream_order, error));
    buffer_append(&text, started, sizeof started - 1);
    for (bool goes_on = true; !text.failed && exchange_write(call->exchange, text.data, text.size, caller.cancel_fd);) {
        AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
        struct change change = {.caller = &caller, .folder = folder};
        if (!goes_on) {
            exchange_end_writing(call->exchange);
            break;
        }
        if (stream_read(channel, deadline ? deadline : INT64_MAX, caller.cancel_fd, &change.event, &cause) == 0 &&
            change.event->kind == SANDPOOL_EVENT_NONE)
            follower_fail_deadline(&cause);
        buffer_truncate(&text, 0);
        goes_on = add_message(&text, &change, cause);
    }
    return 0;
}

int e2b_serve_watch(struct call *call, sandpool_error **error)
{
    AUTO(sandpool_channel_close_p) sandpool_channel *channel = NULL;
    AUTO(buffer_free) struct buffer path = {0};
    struct visit visit;
    TRY(rpc_begin(call, &visit, error));
    TRY(rpc_read_only_message(call, error));
    TRY(visit_read_path(&visit, call->body.value, "path", &path, error));
    TRY(session_watch(&visit.caller, path.data, is_set(call, "recursive"), &channel, error));
    if (is_set(call, "includeEntry"))
        return follow_with_entries(call, channel, path.data, rpc_deadline(call), error);
    TRY(call_claim_stream(call, error));
    struct follower *follower = malloc(sizeof *follower);
    if (!follower)
        return fail_memory(error);
    *follower = (struct follower){.translate = translate, .deadline = rpc_deadline(call)};
    buffer_append(&follower->text, started, sizeof started - 1);
    return follower_answer(call, follower, &channel, ENVELOPE_TYPE, stream_order, error);
}

int e2b_serve_create_watcher(struct call *call, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer path = {0};
    struct visit visit;
    struct id id;
    TRY(rpc_begin(call, &visit, error));
    TRY(visit_read_path(&visit, call->body.value, "path", &path, error));
    TRY(watcher_create(&visit.caller, path.data, is_set(call, "recursive"),
                       is_set(call, "includeEntry") ? path.data : "", &id, error));
    return answer_one_text(call, MHD_HTTP_OK, "watcherId", id.text, error);
}

static int put_polled(void *context, const char *folder, const sandpool_event *event, sandpool_error **error)
{
    struct change *change = context;
    TRY(check_not_lost(change->event = event, error));
    change->folder = folder;
    put_change(change->json, NULL, change);
    return 0;
}

int e2b_serve_poll_watcher(struct call *call, sandpool_error **error)
{
    AUTO(json_answer_free) struct json_answer document = {0};
    struct visit visit;
    TRY(rpc_begin(call, &visit, error));
    TRY(answer_begin(&document, error));
    json_open(&document.json, NULL, '{');
    json_open(&document.json, "events", '[');
    TRY(watcher_poll(&visit.caller, json_member_text(call->body.value, "watcherId"), put_polled,
                     &(struct change){.caller = &visit.caller, .json = &document.json}, error));
    json_close(&document.json, ']');
    json_close(&document.json, '}');
    return answer_end(call, MHD_HTTP_OK, &document, error);
}

int e2b_serve_remove_watcher(struct call *call, sandpool_error **error)
{
    struct visit visit;
    TRY(rpc_begin(call, &visit, error));
    TRY(watcher_remove(&visit.caller, json_member_text(call->body.value, "watcherId"), error));
    return rpc_answer_nothing(call, error);
}
