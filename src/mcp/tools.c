/* The tools, and how they are described to a model. */
#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "egress/rules.h"
#include "mcp/mcp.h"
#include "pool/python.h"
#include "pool/transfers.h"
#include "run/result.h"
#include "run/trail.h"

#include <inttypes.h>
#include <strings.h>
#include <sys/param.h>
#include <unistr.h>

#define TEXT(name, meaning) "\"" name "\":{\"type\":\"string\",\"description\":\"" meaning "\"}"
#define SCHEMA(required, properties) "{\"type\":\"object\",\"required\":[" required "],\"properties\":{" properties "}}"
#define SESSION TEXT("session", "The id that run_code or write_file gave.")
#define SESSION_OR_NEW TEXT("session", "'new' opens a session and gives its id; pass that id to go on in it.")
#define PATH TEXT("path", "Relative to the workspace.")

/* A model's context is small. */
enum { MOST_TEXT = 100 << 10, LARGEST_READ = 4 << 20, MOST_IMAGES = 10, MOST_PACKAGES_BYTES = 4096 };

struct use {
    struct mcp *mcp;
    sandpool_request *request;
    json_object *arguments;
    struct json_writer *json; /* inside the list of contents */
    struct buffer text;       /* the last of them */
    struct id session;
    struct lease lease;
    const char *path;
    bool code_failed;
};

static void use_free(struct use *use)
{
    lease_release(&use->lease);
    buffer_free(&use->text);
}

static int find_session(struct use *use, bool may_open, sandpool_error **error)
{
    const char *given = json_member_text(use->arguments, "session");
    if (!*given || strlen(given) >= sizeof use->session.text)
        return fail(error, SANDPOOL_E_INVALID, "'session' must be an id that this server gave%s",
                    may_open ? ", or 'new'" : "");
    snprintf(use->session.text, sizeof use->session.text, "%s", given);
    if (!may_open || strcasecmp(given, "new") != 0)
        return 0;
    TRY(pool_open_session(use->mcp->pool, use->request->tenant, (struct session_options){use->mcp->profile, true, NULL},
                          use->request->watch.cancel_fd, &use->session, error));
    buffer_printf(&use->text, "[session: %s]\n", use->session.text);
    return 0;
}

static int lease_workspace(struct use *use, bool has_path, bool may_open, sandpool_error **error)
{
    const char *given = json_member_text(use->arguments, "path");
    /* As far as can be told yet, so that a bad call opens no session. */
    if (has_path && !path_stays_inside(path_inside(given, "")))
        return fail(error, SANDPOOL_E_INVALID, "'path' must name a file inside the workspace, with no '..'");
    TRY(find_session(use, may_open, error));
    TRY(pool_lease_session(use->mcp->pool, use->request->tenant, use->session.text, NULL, use->request->watch.cancel_fd,
                           &use->lease, error));
    use->path = has_path ? path_inside(given, use->lease.sandbox->profile->workspace) : NULL;
    if (has_path && !path_stays_inside(use->path))
        return fail(error, SANDPOOL_E_INVALID, "'path' must name a file inside the workspace, with no '..'");
    return 0;
}

static void append_shortened(struct buffer *text, const char *bytes, size_t size)
{
    size_t head = size > MOST_TEXT ? MOST_TEXT / 2 : size;
    buffer_append(text, bytes, head);
    if (head < size) {
        buffer_printf(text, "\n[... %zu bytes omitted ...]\n", size - 2 * head);
        buffer_append(text, bytes + size - head, head);
    }
}

/* Gives false if the bytes are no image. */
static bool put_image(struct json_writer *json, const char *base64, const char *bytes, size_t size)
{
    bool is_png = base64 || (size > 4 && memcmp(bytes, "\x89PNG", 4) == 0);
    if (!is_png && !(size > 3 && memcmp(bytes, "\xFF\xD8\xFF", 3) == 0))
        return false;
    json_open(json, NULL, '{');
    json_put_text(json, "type", "image");
    json_put_text(json, "mimeType", is_png ? "image/png" : "image/jpeg");
    if (base64)
        json_put_text(json, "data", base64);
    else
        json_put_base64(json, "data", bytes, size);
    json_close(json, '}');
    return true;
}

static void add_note(struct buffer *text, const char *before, const char *note, const char *after)
{
    if (note)
        buffer_printf(text, "%s%s%s%s\n", text->size && text->data[text->size - 1] != '\n' ? "\n" : "", before, note,
                      after);
}

static void put_result(struct use *use, const sandpool_result *result)
{
    const sandpool_block *block = sandpool_result_block(result, 0);
    size_t shown = BUFFER_COUNT(&block->images, const char *);
    for (size_t i = 0; i < shown; i++)
        put_image(use->json, BUFFER_ITEMS(&block->images, const char *)[i], NULL, 0);
    append_shortened(&use->text, buffer_text(&result->output), result->output.size);
    add_note(&use->text, "", block->value, "");
    AUTO(buffer_free) struct buffer names = {0};
    const sandpool_file *file = NULL;
    for (size_t i = 0, saved = 0; (file = sandpool_result_file(result, i)) && names.size < MOST_TEXT / 10; i++) {
        buffer_append_listed(&names, file->path);
        /* Those that were shown are most likely the same ones. */
        if (shown == 0 && saved < MOST_IMAGES && file->bytes && file->size <= LARGEST_READ)
            saved += put_image(use->json, NULL, file->bytes, file->size);
    }
    add_note(&use->text,
             use->request->session ? "[files written: " : "[files written, and not kept without a session: ",
             names.data, file ? ", ...]" : "]");
    char status[64];
    snprintf(status, sizeof status, "%s, exit code %d", sandpool_status_name(result->status), result->exit_code);
    use->code_failed = result->status != SANDPOOL_OK;
    add_note(&use->text, "[", use->code_failed || use->text.size == 0 ? status : NULL, "]");
    add_note(&use->text, "", result->hint, "");
}

static int run_code(struct use *use, sandpool_error **error)
{
    sandpool_request *request = use->request;
    json_object *code = json_member(use->arguments, "code", json_type_string);
    json_object *timeout = code ? json_object_object_get(use->arguments, "timeout") : NULL;
    const char *language = json_member_text(use->arguments, "language");
    if (!code)
        return fail(error, SANDPOOL_E_INVALID, "'code' must be a string");
    TRY(sandpool_request_add_block(request, *language ? language : "python", json_object_get_string(code),
                                   (size_t)json_object_get_string_len(code), error));
    if (timeout)
        TRY(sandpool_request_set_timeout(request, json_object_get_double(timeout), error));
    if (*json_member_text(use->arguments, "session")) {
        TRY(find_session(use, true, error));
        TRY(sandpool_request_set_session(request, use->session.text, error));
    }
    request->profile = use->mcp->profile;
    request->agent = "mcp";
    request->stateful = request->keep_files = true;
    AUTO(sandpool_result_free_p) sandpool_result *result = NULL;
    TRY(sandpool_run(use->mcp->pool, request, &result, error));
    put_result(use, result);
    return 0;
}

static int read_file(struct use *use, sandpool_error **error)
{
    AUTO(download_end) struct download download = {0};
    AUTO(buffer_free) struct buffer bytes = {0};
    TRY(lease_workspace(use, true, false, error));
    TRY(download_begin(use->lease.sandbox, use->path, &download, error));
    if (download.size > LARGEST_READ)
        return fail(error, SANDPOOL_E_LIMIT, "the file is larger than 4 MiB; look at a part of it with run_code");
    char piece[16 << 10];
    for (ssize_t got = 0; (got = download_read(&download, piece, sizeof piece, error)) != 0;
         buffer_append(&bytes, piece, (size_t)got))
        TRY((int)got);
    if (bytes.failed)
        return fail_memory(error);
    if (put_image(use->json, NULL, bytes.data, bytes.size))
        return 0;
    if (strlen(buffer_text(&bytes)) < bytes.size || u8_check((const uint8_t *)buffer_text(&bytes), bytes.size))
        return fail(error, SANDPOOL_E_INVALID,
                    "the file is neither UTF-8 text nor a PNG or JPEG image; read it with run_code");
    append_shortened(&use->text, buffer_text(&bytes), bytes.size);
    add_note(&use->text, "", bytes.size ? NULL : "[the file is empty]", "");
    return 0;
}

static int write_file(struct use *use, sandpool_error **error)
{
    json_object *text = json_member(use->arguments, "text", json_type_string);
    AUTO(buffer_free) struct buffer bytes = {0};
    buffer_append(&bytes, text ? json_object_get_string(text) : "", (size_t)json_object_get_string_len(text));
    if (!text && !json_decode_base64(json_member(use->arguments, "base64", json_type_string), &bytes))
        return fail(error, SANDPOOL_E_INVALID, "give the contents as 'text', or as valid 'base64'");
    if (bytes.failed)
        return fail_memory(error);
    TRY(lease_workspace(use, true, true, error));
    TRY(trail_upload(use->mcp->pool, use->request->tenant, use->session.text, use->path, bytes.size, error));
    upload_begin(use->lease.sandbox, use->path, false);
    TRY(upload_write(use->lease.sandbox, bytes.data, bytes.size, error));
    TRY(upload_end(use->lease.sandbox, use->path, error));
    buffer_printf(&use->text, "Wrote %zu bytes to %s.", bytes.size, use->path);
    return 0;
}

static void add_listed(void *text, const struct listed_file *file)
{
    buffer_printf(text, "%s (%" PRIu64 " bytes)\n", file->path, file->size);
}

static int list_files(struct use *use, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer all = {0};
    uint64_t left_out = 0;
    TRY(lease_workspace(use, false, false, error));
    TRY(transfer_list(use->lease.sandbox, add_listed, &all, &left_out, error));
    append_shortened(&use->text, buffer_text(&all), all.size);
    add_note(&use->text, "", left_out ? "[there are more]" : all.size ? NULL : "[there are no files]", "");
    return 0;
}

static int close_session(struct use *use, sandpool_error **error)
{
    TRY(find_session(use, false, error));
    TRY(pool_close_session(use->mcp->pool, use->request->tenant, use->session.text, error));
    buffer_append_text(&use->text, "Closed.");
    return 0;
}

static const struct {
    const char *name;
    int (*run)(struct use *use, sandpool_error **error);
    const char *description, *schema;
} tools[] = {
    {"run_code", run_code,
     "Runs code in a sandbox, and gives its output. For Python it also gives the last expression's "
     "value and "
     "matplotlib figures. Without a session, each call starts clean and keeps nothing. In a session, files and "
     "Python's variables last.",
     SCHEMA(
         "\"code\"",
         TEXT("code", "The source.") "," TEXT(
             "language", "python if left out.") "," SESSION_OR_NEW
                                                ",\"timeout\":{\"type\":\"number\",\"description\":\"In seconds.\"}")},
    {"write_file", write_file, "Writes a file in a session's workspace, and makes its folders.",
     SCHEMA("\"session\",\"path\"", SESSION_OR_NEW
            "," PATH "," TEXT("text", "The contents.") "," TEXT("base64", "In place of text, for other data."))},
    {"read_file", read_file, "Reads a text file or an image, of up to 4 MiB, from a session's workspace.",
     SCHEMA("\"session\",\"path\"", SESSION "," PATH)},
    {"list_files", list_files, "Lists the files in a session's workspace.", SCHEMA("\"session\"", SESSION)},
    {"close_session", close_session, "Ends a session, and deletes its files. Only so many can be open.",
     SCHEMA("\"session\"", SESSION)},
};

static size_t find_tool(const char *name)
{
    size_t index = 0;
    while (index < COUNT(tools) && !text_equal(tools[index].name, name))
        index++;
    return index;
}

bool mcp_has_tool(const char *name)
{
    return find_tool(name) < COUNT(tools);
}

void mcp_call_tool(struct mcp *mcp, const struct mcp_call *call, const char *name, json_object *arguments,
                   struct json_writer *json)
{
    AUTO(use_free) struct use use = {mcp, call->request, arguments, .json = json};
    AUTO(sandpool_error_free_p) sandpool_error *failure = NULL;
    size_t index = find_tool(name);
    json_open(json, "content", '[');
    tools[index].run(&use, &failure);
    if (tools[index].run == read_file || tools[index].run == close_session)
        trail_session(mcp->pool,
                      (struct session_event){call->request->tenant, use.session.text, name, "mcp", use.path, failure});
    add_note(&use.text, "", failure ? sandpool_error_message(failure) : NULL, "");
    if (use.text.size) {
        json_open(json, NULL, '{');
        json_put_text(json, "type", "text");
        json_put_sized_text(json, "text", use.text.data, use.text.size);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_put_bool(json, "isError", failure || use.code_failed);
}

static void describe_sandbox(struct mcp *mcp, const sandpool_request *request, struct buffer *text)
{
    AUTO(config_release_p) const sandpool_config *config = pool_hold_config(mcp->pool);
    const struct profile *profile = NULL;
    if (pool_need_profile(config, request->tenant, mcp->profile, &profile, NULL) < 0)
        return;
    AUTO(buffer_free) struct buffer names = {0};
    for (size_t i = 0; i < config->language_count; i++)
        if (profile_allows(profile, &config->languages[i]))
            buffer_append_listed(&names, config->languages[i].name);
    const struct limits *limits = &profile->limits;
    buffer_printf(text,
                  " Languages: %s. Limits: %s for a call (ask for up to %s), %s of memory, and %s of files in %s. A "
                  "session ends after %s unused.",
                  buffer_text(&names), show_duration(limits->timeout).text, show_duration(limits->max_timeout).text,
                  show_size(limits->memory).text, show_size(limits->workspace).text, profile->workspace,
                  show_duration(profile->session.idle).text);
    buffer_append_text(text, profile->egress.count ? " It can reach only these hosts, by HTTP and HTTPS: "
                                                   : " It has no network, so nothing can be installed");
    egress_describe(&profile->egress, text);
    buffer_append_text(text, ".");
    AUTO(lease_release) struct lease lease = {0};
    buffer_truncate(&names, 0);
    if (pool_count_request(mcp->pool, request->tenant, NULL) == 0 &&
        pool_lease(mcp->pool, request->tenant, profile, &request->watch, &lease, NULL) == 0 &&
        python_inspect(lease.sandbox, config_language(lease.config, "python"), "packages\n", request->watch.cancel_fd,
                       &names, NULL) == 0 &&
        names.size)
        buffer_printf(text, " Python packages: %.*s.", (int)MIN(names.size, MOST_PACKAGES_BYTES), names.data);
}

void mcp_put_tools(struct mcp *mcp, const struct mcp_call *call, struct json_writer *json)
{
    AUTO(buffer_free) struct buffer sandbox = {0};
    describe_sandbox(mcp, call->request, &sandbox);
    json_open(json, "tools", '[');
    for (size_t i = 0; i < COUNT(tools); i++) {
        json_open(json, NULL, '{');
        json_put_text(json, "name", tools[i].name);
        json_put_format(json, "description", "%s%s", tools[i].description,
                        tools[i].run == run_code ? buffer_text(&sandbox) : "");
        json_put_literal(json, "inputSchema", tools[i].schema);
        json_close(json, '}');
    }
    json_close(json, ']');
}
