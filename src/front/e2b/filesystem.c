/* The service filesystem.Filesystem, but for its watches. */
#include "base/text.h"
#include "front/e2b/entries.h"
#include "front/e2b/routes.h"
#include "front/e2b/rpc.h"
#include "front/e2b/watches.h"
#include "http/answer.h"
#include "session/files.h"

#include <sys/param.h>
#include <sys/stat.h>

#define SERVICE "/filesystem.Filesystem/"

struct listing {
    const struct caller *caller;
    const char *folder;
    struct json_writer *json;
};

static int begin(struct call *call, struct visit *visit, const char *key, struct buffer *path, sandpool_error **error)
{
    TRY(rpc_begin(call, visit, error));
    return visit_read_path(visit, call->body.value, key, path, error);
}

static int answer_entry(struct call *call, const struct visit *visit, const char *path, sandpool_error **error)
{
    AUTO(json_answer_free) struct json_answer document = {0};
    TRY(answer_begin(&document, error));
    json_open(&document.json, NULL, '{');
    TRY(e2b_describe(&visit->caller, path, "entry", &document.json, error));
    json_close(&document.json, '}');
    return answer_end(call, MHD_HTTP_OK, &document, error);
}

static int serve_stat(struct call *call, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer path = {0};
    struct visit visit;
    TRY(begin(call, &visit, "path", &path, error));
    return answer_entry(call, &visit, path.data, error);
}

static void note_folder(void *is_folder, const sandpool_entry *entry)
{
    *(bool *)is_folder = S_ISDIR(entry->mode);
}

static int serve_make_folder(struct call *call, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer path = {0};
    struct visit visit;
    bool is_folder = false;
    TRY(begin(call, &visit, "path", &path, error));
    session_stat_target(&visit.caller, path.data, note_folder, &is_folder, NULL);
    if (is_folder)
        return fail_named(error, SANDPOOL_E_INVALID, "folder_exists", "the directory %s already exists", path.data);
    TRY(session_make_folder(&visit.caller, path.data, error));
    return answer_entry(call, &visit, path.data, error);
}

static int serve_move(struct call *call, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer from = {0};
    AUTO(buffer_free) struct buffer to = {0};
    struct visit visit;
    TRY(begin(call, &visit, "source", &from, error));
    TRY(visit_read_path(&visit, call->body.value, "destination", &to, error));
    TRY(session_move(&visit.caller, from.data, to.data, error));
    return answer_entry(call, &visit, to.data, error);
}

static int serve_remove(struct call *call, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer path = {0};
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    struct visit visit;
    TRY(begin(call, &visit, "path", &path, error));
    if (session_remove(&visit.caller, path.data, true, &cause) < 0 &&
        !text_equal(sandpool_error_name(cause), "file_not_found"))
        return fail_with(error, &cause);
    return rpc_answer_nothing(call, error);
}

static void put_listed(void *context, const sandpool_entry *entry)
{
    const struct listing *listing = context;
    AUTO(buffer_free) struct buffer path = {0};
    buffer_printf(&path, "%s/%s", listing->folder[1] ? listing->folder : "", entry->path);
    listing->json->failed |= path.failed;
    if (!path.failed)
        e2b_put_entry(listing->caller, path.data, entry, NULL, listing->json);
}

static int serve_list(struct call *call, sandpool_error **error)
{
    enum { DEEPEST = 64 };
    AUTO(json_answer_free) struct json_answer document = {0};
    AUTO(buffer_free) struct buffer path = {0};
    struct visit visit;
    bool is_whole = false;
    TRY(begin(call, &visit, "path", &path, error));
    int64_t depth = json_member_integer(call->body.value, "depth", 0);
    TRY(answer_begin(&document, error));
    json_open(&document.json, NULL, '{');
    json_open(&document.json, "entries", '[');
    TRY(session_list(&visit.caller, path.data, depth ? MIN(depth, DEEPEST) : 1, put_listed,
                     &(struct listing){&visit.caller, path.data, &document.json}, &is_whole, error));
    /* The protocol has no way to say that some are left out. */
    if (!is_whole)
        return fail(error, SANDPOOL_E_LIMIT,
                    "%s has more than %d entries at that depth, or a folder that cannot be read; list less at once",
                    path.data, SANDPOOL_MAX_FILES);
    json_close(&document.json, ']');
    json_close(&document.json, '}');
    return answer_end(call, MHD_HTTP_OK, &document, error);
}

const struct route e2b_filesystem_routes[] = {
    {"POST", SERVICE "Stat", serve_stat, .dialect = &e2b_rpc},
    {"POST", SERVICE "MakeDir", serve_make_folder, .dialect = &e2b_rpc},
    {"POST", SERVICE "Move", serve_move, .dialect = &e2b_rpc},
    {"POST", SERVICE "Remove", serve_remove, .dialect = &e2b_rpc},
    {"POST", SERVICE "ListDir", serve_list, .dialect = &e2b_rpc},
    {"POST", SERVICE "WatchDir", e2b_serve_watch, .reads_body = true, .dialect = &e2b_rpc},
    {"POST", SERVICE "CreateWatcher", e2b_serve_create_watcher, .dialect = &e2b_rpc},
    {"POST", SERVICE "GetWatcherEvents", e2b_serve_poll_watcher, .dialect = &e2b_rpc},
    {"POST", SERVICE "RemoveWatcher", e2b_serve_remove_watcher, .dialect = &e2b_rpc},
    {0},
};
