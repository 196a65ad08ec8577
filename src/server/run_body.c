#include "server/run_body.h"

static const struct body_field run_fields[] = {
    {"markdown", .type = json_type_string},         {"blocks", .type = json_type_array},
    {"timeout", .type = json_type_double},          {"stdin", .type = json_type_string},
    {"stdin_base64", .type = json_type_string},     {"files", .type = json_type_array},
    {"profile", .type = json_type_string},          {"agent", .type = json_type_string},
    {"default_language", .type = json_type_string}, {0},
};
static const struct body_field block_fields[] = {
    {"language", json_type_string, true}, {"code", json_type_string, true}, {0}};
static const struct body_field file_fields[] = {{"path", json_type_string, true},
                                                {"base64", json_type_string, true},
                                                {"executable", json_type_boolean, false},
                                                {0}};

static size_t size_of(json_object *text)
{
    return (size_t)json_object_get_string_len(text);
}

static int read_block(json_object *block, sandpool_request *request, sandpool_error **error)
{
    const char *language = NULL;
    TRY(body_check(block, block_fields, "a block", error));
    TRY(body_name(block, "language", &language, error));
    json_object *code = json_member(block, "code", json_type_string);
    return sandpool_request_add_block(request, language, json_object_get_string(code), size_of(code), error);
}

static int read_file(json_object *file, sandpool_request *request, sandpool_error **error)
{
    const char *path = NULL;
    AUTO(buffer_free) struct buffer bytes = {0};
    TRY(body_check(file, file_fields, "a file", error));
    TRY(body_name(file, "path", &path, error));
    if (!json_decode_base64(json_member(file, "base64", json_type_string), &bytes))
        return fail(error, SANDPOOL_E_INVALID, "the contents of '%.200s' are not valid base64", path);
    bool executable = json_object_get_boolean(json_member(file, "executable", json_type_boolean));
    return request_add_file(request,
                            (struct given_file){path, NULL, arena_sized_text(&request->arena, bytes.data, bytes.size),
                                                bytes.size, executable},
                            error);
}

static int read_each(json_object *list, int (*read)(json_object *, sandpool_request *, sandpool_error **),
                     sandpool_request *request, sandpool_error **error)
{
    for (size_t i = 0; list && i < json_object_array_length(list); i++)
        TRY(read(json_object_array_get_idx(list, i), request, error));
    return 0;
}

static int read_stdin(json_object *body, sandpool_request *request, sandpool_error **error)
{
    json_object *text = json_member(body, "stdin", json_type_string);
    json_object *encoded = json_member(body, "stdin_base64", json_type_string);
    AUTO(buffer_free) struct buffer bytes = {0};
    if (encoded && (text || !json_decode_base64(encoded, &bytes)))
        return fail(error, SANDPOOL_E_INVALID, "'stdin_base64' must be valid base64, and stands in place of 'stdin'");
    if (encoded)
        return sandpool_request_set_stdin(request, bytes.data, bytes.size, error);
    return text ? sandpool_request_set_stdin(request, json_object_get_string(text), size_of(text), error) : 0;
}

int run_body_read(struct json_body *body, sandpool_request *request, sandpool_error **error)
{
    static const struct {
        const char *key;
        int (*set)(sandpool_request *, const char *, sandpool_error **);
    } names[] = {
        {"profile", sandpool_request_set_profile},
        {"agent", sandpool_request_set_agent},
        {"default_language", sandpool_request_set_default_language},
    };
    TRY(body_finish(body, run_fields, error));
    for (size_t i = 0; i < COUNT(names); i++) {
        const char *name = NULL;
        TRY(body_name(body->value, names[i].key, &name, error));
        if (name)
            TRY(names[i].set(request, name, error));
    }
    json_object *markdown = json_member(body->value, "markdown", json_type_string);
    json_object *blocks = json_member(body->value, "blocks", json_type_array);
    json_object *timeout = json_object_object_get(body->value, "timeout");
    if (!markdown == !blocks)
        return fail(error, SANDPOOL_E_INVALID, "the body needs either 'markdown' or 'blocks', and not both");
    if (markdown)
        TRY(sandpool_request_set_markdown(request, json_object_get_string(markdown), size_of(markdown), error));
    if (timeout)
        TRY(sandpool_request_set_timeout(request, json_object_get_double(timeout), error));
    TRY(read_each(blocks, read_block, request, error));
    TRY(read_each(json_member(body->value, "files", json_type_array), read_file, request, error));
    return read_stdin(body->value, request, error);
}
