/* Azure Container Apps' dynamic sessions: the 2024-02-02-preview routes, and the later ones. Its clients send fields
 * that mean nothing here, so unknown ones are passed over. */
#include "base/files.h"
#include "base/text.h"
#include "pool/transfers.h"
#include "run/request.h"
#include "run/result.h"
#include "server/peers.h"

#include <strings.h>

#define PROFILE "azure"

enum { LONGEST_IDENTIFIER = 128 };

struct listing {
    struct json_writer *json;
    bool is_old;
    const char *only;   /* a path, or NULL for all */
    const char *folder; /* "" for all */
    size_t count;
};

static bool is_old(const struct call *call)
{
    return text_starts_with(call_parameter(call, "api-version"), "2024-02");
}

static int find_session(struct call *call, bool may_open, sandpool_error **error)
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

static int add_command(json_object *words, sandpool_request *request, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer script = {0};
    for (size_t i = 0; i < json_object_array_length(words); i++) {
        const char *word = json_object_get_string(json_object_array_get_idx(words, i));
        buffer_append_text(&script, " '");
        for (; word && *word; word++)
            buffer_append(&script, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
        buffer_append_text(&script, "'");
    }
    return script.failed ? fail_memory(error)
                         : sandpool_request_add_block(request, "bash", buffer_text(&script), script.size, error);
}

static int add_code(json_object *body, sandpool_request *request, sandpool_error **error)
{
    json_object *code = json_member(body, "code", json_type_string);
    json_object *text = code ? code : json_member(body, "shellCommand", json_type_string);
    json_object *words = json_member(body, "execCommandAndArgs", json_type_array);
    AUTO(buffer_free) struct buffer bytes = {0};
    if (!text)
        return words ? add_command(words, request, error)
                     : fail(error, SANDPOOL_E_INVALID, "the body needs 'code', 'shellCommand' or 'execCommandAndArgs'");
    if (!code || strcasecmp(json_member_text(body, "codeInputType"), "InlineBase64") != 0)
        buffer_append(&bytes, json_object_get_string(text), (size_t)json_object_get_string_len(text));
    else if (!json_decode_base64(code, &bytes))
        return fail(error, SANDPOOL_E_INVALID, "'code' is not valid base64");
    return bytes.failed
               ? fail_memory(error)
               : sandpool_request_add_block(request, code ? "python" : "bash", buffer_text(&bytes), bytes.size, error);
}

static int run(struct call *call, json_object *body, sandpool_result **result, sandpool_error **error)
{
    AUTO(sandpool_request_free_p) sandpool_request *request = NULL;
    json_object *input = json_member(body, "stdin", json_type_string);
    int64_t timeout = json_member_integer(body, "timeoutInSeconds", 0);
    if (strcasecmp(json_member_text(body, "executionType"), "asynchronous") == 0)
        return fail(error, SANDPOOL_E_INVALID, "only synchronous executions are served");
    TRY(call_new_request(call, &request, error));
    TRY(add_code(body, request, error));
    if (input)
        TRY(sandpool_request_set_stdin(request, json_object_get_string(input),
                                       (size_t)json_object_get_string_len(input), error));
    if (timeout)
        TRY(sandpool_request_set_timeout(request, (double)timeout, error));
    TRY(find_session(call, true, error));
    TRY(sandpool_request_set_session(request, call->session, error));
    return sandpool_run(call->pool, request, result, error);
}

static void put_value(struct json_writer *json, const char *key, const sandpool_block *block)
{
    AUTO(json_object_put_p) json_object *value = block->value_json ? json_tokener_parse(block->value_json) : NULL;
    if (block->images.size) {
        json_open(json, key, '{');
        json_put_text(json, "type", "image");
        json_put_text(json, "format", "png");
        json_put_text(json, "base64_data",
                      BUFFER_ITEMS(&block->images, const char *)[BUFFER_COUNT(&block->images, const char *) - 1]);
        json_close(json, '}');
    } else if (json_object_is_type(value, json_type_string)) {
        json_put_sized_text(json, key, json_object_get_string(value), (size_t)json_object_get_string_len(value));
    } else if (json_object_is_type(value, json_type_boolean)) {
        json_put_bool(json, key, json_object_get_boolean(value));
    } else if (value && json_is_number(block->value_json)) {
        json_put_literal(json, key, block->value_json);
    } else {
        json_put_text(json, key, block->value ? block->value : "");
    }
}

/* Clients show a model only stderr, so the hint goes there. */
static void put_outcome(struct json_writer *json, const sandpool_result *result, const char *value_key)
{
    const sandpool_block *block = sandpool_result_block(result, 0);
    AUTO(buffer_free) struct buffer errors = {0};
    buffer_append(&errors, block->err.text.data, block->err.text.size);
    if (result->hint && result->status != SANDPOOL_NO_CODE)
        buffer_printf(&errors, "%s\n", result->hint);
    json_put_sized_text(json, "stdout", block->out.text.data, block->out.text.size);
    json_put_sized_text(json, "stderr", errors.data, errors.size);
    put_value(json, value_key, block);
    json_put_integer(json, "executionTimeInMilliseconds", result->duration_us / 1000);
}

static bool went_well(const sandpool_result *result)
{
    return result->status == SANDPOOL_OK || result->status == SANDPOOL_NO_CODE;
}

static int serve_code(struct call *call, sandpool_error **error)
{
    AUTO(sandpool_result_free_p) sandpool_result *result = NULL;
    AUTO(json_answer_free) struct json_answer document = {0};
    TRY(answer_begin(&document, error));
    TRY(run(call, json_member(call->body.value, "properties", json_type_object), &result, error));
    json_open(&document.json, NULL, '{');
    json_open(&document.json, "properties", '{');
    json_put_text(&document.json, "status", went_well(result) ? "Success" : "Failure");
    put_outcome(&document.json, result, "result");
    json_close(&document.json, '}');
    json_close(&document.json, '}');
    return answer_end(call, MHD_HTTP_OK, &document, error);
}

static int serve_execution(struct call *call, sandpool_error **error)
{
    AUTO(sandpool_result_free_p) sandpool_result *result = NULL;
    AUTO(json_answer_free) struct json_answer document = {0};
    struct json_writer *json = &document.json;
    TRY(answer_begin(&document, error));
    TRY(run(call, call->body.value, &result, error));
    json_open(json, NULL, '{');
    json_put_text(json, "id", result->id.text);
    json_put_text(json, "identifier", call_parameter(call, "identifier"));
    /* For a shell it is the exit code. */
    if (json_member(call->body.value, "code", json_type_string))
        json_put_text(json, "status", went_well(result) ? "Succeeded" : "Failed");
    else
        json_put_format(json, "status", "%d", went_well(result) ? 0 : result->exit_code);
    json_open(json, "result", '{');
    put_outcome(json, result, "executionResult");
    json_close(json, '}');
    json_close(json, '}');
    return answer_end(call, MHD_HTTP_OK, &document, error);
}

static void put_file(void *context, const char *path, uint64_t size)
{
    struct listing *listing = context;
    struct json_writer *json = listing->json;
    if ((listing->only && (listing->count || !text_equal(path, listing->only))) ||
        (*listing->folder && !path_is_under(path, listing->folder)))
        return;
    listing->count++;
    json_open(json, NULL, '{');
    if (listing->is_old) {
        json_open(json, "properties", '{');
        json_put_text(json, "filename", path);
        json_put_integer(json, "size", (int64_t)size);
        json_close(json, '}');
    } else {
        json_put_text(json, "name", path_leaf(path));
        json_put_format(json, "directory", "%.*s", path_leaf(path) == path ? 1 : (int)(path_leaf(path) - path - 1),
                        path_leaf(path) == path ? "." : path);
        json_put_text(json, "type", "file");
        json_put_integer(json, "sizeInBytes", (int64_t)size);
    }
    json_close(json, '}');
}

static const char *in_workspace(const struct call *call, const char *path)
{
    const struct profile *profile = NULL;
    return config_need_profile(pool_config(call->pool), PROFILE, &profile, NULL) < 0
               ? path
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
    struct listing listing = {&document.json, is_old(call), call->path, folder_of(call), 0};
    TRY(answer_begin(&document, error));
    TRY(pool_lease_session(call->pool, call->tenant, call->session, NULL, -1, &lease, error));
    if (!call->path) {
        json_open(&document.json, NULL, '{');
        json_open(&document.json, "value", '[');
    }
    TRY(transfer_list(lease.sandbox, put_file, &listing, &(uint64_t){0}, error));
    if (!call->path) {
        json_close(&document.json, ']');
        json_close(&document.json, '}');
    } else if (listing.count == 0) {
        return fail(error, SANDPOOL_E_NOT_FOUND, "the workspace has no file %s", call->path);
    }
    return answer_end(call, MHD_HTTP_OK, &document, error);
}

static int serve_files(struct call *call, sandpool_error **error)
{
    TRY(find_session(call, true, error));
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
    return call->path ? find_session(call, false, error) : fail_memory(error);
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
    TRY(find_session(call, true, error));
    return form_begin(call, folder_of(call), error);
}

static int serve_form(struct call *call, sandpool_error **error)
{
    AUTO(json_answer_free) struct json_answer document = {0};
    bool is_list = text_equal(call->route->pattern, "/azure/files/upload");
    struct listing listing = {&document.json, is_list, .folder = ""};
    TRY(answer_begin(&document, error));
    if (is_list) {
        json_open(&document.json, NULL, '{');
        json_open(&document.json, "value", '[');
    }
    TRY(form_end(call, put_file, &listing, error));
    if (is_list) {
        json_close(&document.json, ']');
        json_close(&document.json, '}');
    } else if (listing.count > 1) {
        return fail(error, SANDPOOL_E_INVALID,
                    "this route answers for one file; all were saved, but send them one by one");
    }
    return answer_end(call, MHD_HTTP_OK, &document, error);
}

static int serve_session(struct call *call, sandpool_error **error)
{
    TRY(find_session(call, false, error));
    return answer_one_text(call, MHD_HTTP_OK, "identifier", call_parameter(call, "identifier"), error);
}

static int serve_end(struct call *call, sandpool_error **error)
{
    int found = find_session(call, false, NULL);
    if (found == SANDPOOL_E_INVALID)
        return find_session(call, false, error);
    if (found == 0)
        pool_close_session(call->pool, call->tenant, call->session, NULL);
    return answer_empty(call, error);
}

const struct route azure_routes[] = {
    {"POST", "/azure/code/execute", serve_code, .starts_work = true},
    {"POST", "/azure/executions", serve_execution, .starts_work = true},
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
