/* Azure Container Apps' dynamic sessions: the 2024-02-02-preview routes, and the later ones. Its clients send fields
 * that mean nothing here, so unknown ones are passed over. */
#include "server/azure.h"
#include "base/files.h"
#include "base/text.h"
#include "pool/transfers.h"
#include "run/request.h"

#define PROFILE "azure"

enum { LONGEST_IDENTIFIER = 128 };

struct listing {
    struct json_writer *json;
    bool is_old;
    bool names_are_paths; /* for a client that does not read `directory` */
    const char *folder;   /* "" for all */
};

bool azure_is_for_dotnet(const struct call *call)
{
    const char *agent = call_header(call, MHD_HTTP_HEADER_USER_AGENT);
    return strstr(agent, "Semantic-Kernel/") && strstr(agent, "Language=dotnet");
}

static bool is_old(const struct call *call)
{
    return text_starts_with(call_parameter(call, "api-version"), "2024-02");
}

int azure_find_session(struct call *call, bool may_open, sandpool_error **error)
{
    const char *identifier = call_parameter(call, "identifier");
    AUTO(sandpool_request_free_p) sandpool_request *hang_up = NULL;
    struct id id;
    if (!*identifier || strlen(identifier) > LONGEST_IDENTIFIER)
        return fail(error, SANDPOOL_E_INVALID, "the query needs an 'identifier' of up to %d characters",
                    LONGEST_IDENTIFIER);
    TRY(call_new_request(call, &hang_up, error));
    TRY(may_open ? pool_open_session(call->pool, call->tenant, (struct session_options){PROFILE, true, identifier},
                                     hang_up->watch.cancel_fd, &id, error)
                 : pool_find_session(call->pool, call->tenant, identifier, &id, error));
    snprintf(call->session, sizeof call->session, "%s", id.text);
    return 0;
}

/* Not strftime, whose %Y does not pad an early year. */
static void put_time(struct json_writer *json, const char *key, struct timespec time)
{
    struct tm parts = {0};
    gmtime_r(&time.tv_sec, &parts);
    json_put_format(json, key, "%04d-%02d-%02dT%02d:%02d:%02d.%06ldZ", parts.tm_year + 1900, parts.tm_mon + 1,
                    parts.tm_mday, parts.tm_hour, parts.tm_min, parts.tm_sec, time.tv_nsec / 1000);
}

static void put_file(void *context, const struct listed_file *file)
{
    const struct listing *listing = context;
    struct json_writer *json = listing->json;
    const char *path = file->path;
    const char *name = listing->names_are_paths ? path : path_leaf(path);
    if (*listing->folder && !path_is_under(path, listing->folder))
        return;
    json_open(json, NULL, '{');
    if (listing->is_old) {
        json_open(json, "properties", '{');
        json_put_text(json, "filename", path);
        json_put_integer(json, "size", (int64_t)file->size);
        put_time(json, "lastModifiedTime", file->modified);
        json_close(json, '}');
    } else {
        json_put_text(json, "name", name);
        json_put_format(json, "directory", "%.*s", name == path ? 1 : (int)(name - path - 1),
                        name == path ? "." : path);
        json_put_text(json, "type", "file");
        json_put_integer(json, "sizeInBytes", (int64_t)file->size);
        put_time(json, "lastModifiedAt", file->modified);
    }
    json_close(json, '}');
}

static const char *in_workspace(const struct call *call, const char *path)
{
    const struct profile *profile = NULL;
    return config_need_profile(call->config, PROFILE, &profile, NULL) < 0 ? path
                                                                          : path_inside(path, profile->workspace);
}

/* The `path` parameter, from the workspace. */
static const char *folder_of(const struct call *call)
{
    const char *folder = in_workspace(call, call_parameter(call, "path"));
    return text_equal(folder, ".") || text_equal(folder, "/") ? "" : folder;
}

/* With a path, the answer is that one file's entry. */
static int answer_listing(struct call *call, sandpool_error **error)
{
    AUTO(json_answer_free) struct json_answer document = {0};
    AUTO(lease_release) struct lease lease = {0};
    struct listing listing = {&document.json, is_old(call), azure_is_for_dotnet(call), folder_of(call)};
    TRY(answer_begin(&document, error));
    TRY(pool_lease_session(call->pool, call->tenant, call->session, NULL, -1, &lease, error));
    if (call->path) {
        TRY(transfer_describe(lease.sandbox, call->path, put_file, &listing, error));
    } else {
        json_open(&document.json, NULL, '{');
        json_open(&document.json, "value", '[');
        TRY(transfer_list(lease.sandbox, put_file, &listing, &(uint64_t){0}, error));
        json_close(&document.json, ']');
        json_close(&document.json, '}');
    }
    return answer_end(call, MHD_HTTP_OK, &document, error);
}

static int serve_files(struct call *call, sandpool_error **error)
{
    TRY(azure_find_session(call, true, error));
    return answer_listing(call, error);
}

/* Makes the call's path that of the file, from the part of it between `start` and `cut` bytes before its end. */
static int name_file(struct call *call, size_t start, size_t cut, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer path = {0};
    call->path[strlen(call->path) - cut] = '\0';
    if (!*in_workspace(call, call->path + start))
        return fail(error, SANDPOOL_E_INVALID, "the URL names no file");
    buffer_printf(&path, "%s%s%s", folder_of(call), *folder_of(call) ? "/" : "",
                  in_workspace(call, call->path + start));
    free(call->path);
    call->path = path.failed ? NULL : TAKE(path.data);
    return call->path ? azure_find_session(call, false, error) : fail_memory(error);
}

static int serve_file(struct call *call, sandpool_error **error)
{
    bool has_prefix = is_old(call) && text_starts_with(call->path, "content/");
    bool has_suffix = !is_old(call) && strchr(call->path, '/') && text_equal(path_leaf(call->path), "content");
    TRY(name_file(call, has_prefix ? strlen("content/") : 0, has_suffix ? strlen("/content") : 0, error));
    return has_prefix || has_suffix ? serve_download(call, error) : answer_listing(call, error);
}

static int serve_deletion(struct call *call, sandpool_error **error)
{
    TRY(name_file(call, 0, 0, error));
    return serve_delete_file(call, error);
}

static int begin_form(struct call *call, sandpool_error **error)
{
    TRY(azure_find_session(call, true, error));
    return form_begin(call, folder_of(call), error);
}

static void keep_path(void *paths, const char *path, uint64_t size)
{
    (void)size;
    buffer_append(paths, (const void *)&path, sizeof path);
}

static int serve_form(struct call *call, sandpool_error **error)
{
    AUTO(json_answer_free) struct json_answer document = {0};
    bool is_list = text_equal(call->route->pattern, "/azure/files/upload");
    AUTO(buffer_free) struct buffer paths = {0};
    struct listing listing = {&document.json, is_list, azure_is_for_dotnet(call), ""};
    TRY(form_end(call, keep_path, &paths, error));
    if (paths.failed)
        return fail_memory(error);
    TRY(answer_begin(&document, error));
    if (is_list) {
        json_open(&document.json, NULL, '{');
        json_open(&document.json, "value", '[');
    }
    for (size_t i = 0; i < BUFFER_COUNT(&paths, const char *); i++)
        TRY(transfer_describe(call->lease.sandbox, BUFFER_ITEMS(&paths, const char *)[i], put_file, &listing, error));
    if (is_list) {
        json_close(&document.json, ']');
        json_close(&document.json, '}');
    } else if (BUFFER_COUNT(&paths, const char *) > 1) {
        return fail(error, SANDPOOL_E_INVALID,
                    "this route answers for one file; all were saved, but send them one by one");
    }
    return answer_end(call, MHD_HTTP_OK, &document, error);
}

static int serve_session(struct call *call, sandpool_error **error)
{
    TRY(azure_find_session(call, false, error));
    return answer_one_text(call, MHD_HTTP_OK, "identifier", call_parameter(call, "identifier"), error);
}

static int serve_end(struct call *call, sandpool_error **error)
{
    int found = azure_find_session(call, false, NULL);
    if (found == SANDPOOL_E_INVALID)
        return azure_find_session(call, false, error);
    if (found == 0)
        pool_close_session(call->pool, call->tenant, call->session, NULL);
    return answer_empty(call, error);
}

const struct route azure_routes[] = {
    {"POST", "/azure/code/execute", azure_serve_code, .starts_work = true},
    {"POST", "/azure/executions", azure_serve_execution, .starts_work = true},
    {"POST", "/azure/files/upload", serve_form, begin_form, .starts_work = true},
    {"POST", "/azure/files", serve_form, begin_form, .starts_work = true},
    {"GET", "/azure/files", serve_files, .starts_work = true},
    {"GET", "/azure/files/{path}", serve_file, .is_recorded = true},
    {"DELETE", "/azure/files/{path}", serve_deletion, .is_recorded = true},
    {"GET", "/azure/session", .serve = serve_session},
    {"DELETE", "/azure/session", serve_end, .is_recorded = true},
    {"POST", "/azure/.management/stopSession", serve_end, .is_recorded = true},
    {0},
};
