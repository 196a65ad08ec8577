/* E2B's pausing, snapshots and forks. */
#include "base/text.h"
#include "front/e2b/routes.h"
#include "front/e2b/sandboxes.h"
#include "http/answer.h"
#include "session/copies.h"
#include "session/durable.h"
#include "session/keyed.h"
#include "session/snapshots.h"

#include <sys/param.h>

enum { USUAL_PAGE = 100 };

struct page {
    const struct call *call;
    struct json_writer *json;
    uint64_t room;
    struct id last;
    bool has_more;
};

static int begin(struct call *call, struct caller *caller, bool *only_files, sandpool_error **error)
{
    TRY(body_end(&call->body, error));
    *only_files =
        json_member(call->body.value, "memory", json_type_boolean) && !json_member_flag(call->body.value, "memory");
    TRY(e2b_check_sandbox(call, error));
    return call_waiting_caller(call, caller, error);
}

static int serve_pause(struct call *call, sandpool_error **error)
{
    struct caller caller;
    bool only_files = false;
    TRY(begin(call, &caller, &only_files, error));
    int has_paused = session_pause(&caller, only_files, error);
    TRY(has_paused);
    return has_paused ? answer_empty(call, error)
                      : call_refuse(call, MHD_HTTP_CONFLICT, "invalid", "the sandbox is paused already", error);
}

static int serve_retention(struct call *call, sandpool_error **error)
{
    const int64_t longest_s = INT64_C(100) * 365 * 86400;
    struct caller caller;
    TRY(begin(call, &caller, &(bool){false}, error));
    json_object *given = NULL;
    json_object_object_get_ex(call->body.value, "pausedRetentionSeconds", &given);
    int64_t seconds = json_member_integer(call->body.value, "pausedRetentionSeconds", 0);
    if (given && seconds < 1)
        return fail(error, SANDPOOL_E_INVALID, "'pausedRetentionSeconds' is a whole number from 1, or null");
    TRY(keyed_set_retention(&caller, MIN(seconds, longest_s) * 1000, error));
    return answer_empty(call, error);
}

static void put_snapshot(struct json_writer *json, const char *id, const char *name)
{
    json_open(json, NULL, '{');
    json_put_text(json, "snapshotID", id);
    json_open(json, "names", '[');
    if (name)
        json_put_text(json, NULL, name);
    json_close(json, ']');
    json_close(json, '}');
}

static int serve_snapshot(struct call *call, sandpool_error **error)
{
    AUTO(json_answer_free) struct json_answer document = {0};
    struct snapshot_order order = {.replaces = true};
    struct caller caller;
    struct id id;
    TRY(begin(call, &caller, &order.only_files, error));
    TRY(body_name(call->body.value, "name", &order.name, error));
    TRY(answer_begin(&document, error));
    TRY(snapshot_create(&caller, order, &id, error));
    put_snapshot(&document.json, id.text, order.name);
    return answer_end(call, MHD_HTTP_CREATED, &document, error);
}

static bool add_to_page(void *context, const struct snapshot_facts *facts)
{
    struct page *page = context;
    const char *sandbox = call_parameter(page->call, "sandboxID");
    const char *name = call_parameter(page->call, "name");
    if ((*sandbox && !text_equal(sandbox, facts->session)) ||
        (*name && !text_equal(name, facts->id) && !(facts->name && text_equal(name, facts->name))))
        return false;
    if (page->room-- == 0)
        return page->has_more = true;
    put_snapshot(page->json, facts->id, facts->name);
    memcpy(page->last.text, facts->id, sizeof page->last.text);
    return false;
}

static int serve_list_snapshots(struct call *call, sandpool_error **error)
{
    const struct caller caller = call_caller(call);
    AUTO(json_answer_free) struct json_answer document = {0};
    struct page page = {call, &document.json, .room = USUAL_PAGE};
    TRY(call_number_parameter(call, "limit", &page.room, error));
    page.room = MAX(page.room, 1);
    TRY(answer_begin(&document, error));
    json_open(&document.json, NULL, '[');
    TRY(snapshots_list(&caller, call_parameter(call, "nextToken"), add_to_page, &page, error));
    json_close(&document.json, ']');
    struct MHD_Response *response = answer_take_response(&document);
    if (response && page.has_more)
        MHD_add_response_header(response, "X-Next-Token", page.last.text);
    return answer(call, MHD_HTTP_OK, "application/json", response, error);
}

static int serve_delete_snapshot(struct call *call, sandpool_error **error)
{
    const struct caller caller = call_caller(call);
    TRY(snapshot_delete(&caller, call->path, error));
    return answer_empty(call, error);
}

static void put_fork(const struct call *call, struct fork *fork, struct json_writer *json)
{
    json_open(json, NULL, '{');
    if (fork->failure || e2b_put_detail(call, fork->id.text, "sandbox", json, &fork->failure) < 0) {
        json_open(json, "error", '{');
        json_put_integer(json, "code", answer_status_of(call, fork->failure));
        json_put_text(json, "message", sandpool_error_message(fork->failure));
        json_close(json, '}');
    }
    json_close(json, '}');
    sandpool_error_free(fork->failure);
}

static int serve_fork(struct call *call, sandpool_error **error)
{
    AUTO(json_answer_free) struct json_answer document = {0};
    struct session_options options = {0};
    struct fork forks[MOST_FORKS];
    struct caller caller;
    TRY(begin(call, &caller, &(bool){false}, error));
    TRY(e2b_read_life(call, &options.rules.life_ms, error));
    TRY(answer_begin(&document, error));
    size_t count = (size_t)json_member_integer(call->body.value, "count", 1);
    TRY(session_fork(&caller, options, forks, count, error));
    json_open(&document.json, NULL, '[');
    for (size_t i = 0; i < count; i++)
        put_fork(call, &forks[i], &document.json);
    json_close(&document.json, ']');
    return answer_end(call, MHD_HTTP_CREATED, &document, error);
}

const struct route e2b_saving_routes[] = {
    {"POST", SANDBOX "/pause", serve_pause, .may_wait = true, .dialect = &e2b_control},
    {"PUT", SANDBOX "/paused-retention", serve_retention, .dialect = &e2b_control},
    {"POST", SANDBOX "/snapshots", serve_snapshot, .may_wait = true, .dialect = &e2b_control},
    {"POST", SANDBOX "/fork", serve_fork, .starts_work = true, .dialect = &e2b_control},
    {"GET", "/snapshots", serve_list_snapshots, .may_wait = true, .dialect = &e2b_control},
    {"DELETE", "/templates/{path}", serve_delete_snapshot, .dialect = &e2b_control},
    {0},
};
