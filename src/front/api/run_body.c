#include "front/api/run_body.h"

#include "session/processes.h"

#include <string.h>

static const struct body_field run_fields[] = {
    {"markdown", .type = json_type_string}, {"blocks", .type = json_type_array},
    {"timeout", .type = json_type_double},  {"cpu_time", .type = json_type_double},
    {"memory", .type = json_type_int},      {"buffered", .type = json_type_boolean},
    {"stdin", .type = json_type_string},    {"stdin_base64", .type = json_type_string},
    {"files", .type = json_type_array},     {"profile", .type = json_type_string},
    {"agent", .type = json_type_string},    {"default_language", .type = json_type_string},
    {"context", .type = json_type_string},  {"cwd", .type = json_type_string},
    {"env", .type = json_type_object},      {0},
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

int block_read(json_object *block, sandpool_request *request, sandpool_error **error)
{
    const char *language = NULL;
    TRY(body_name(block, "language", &language, error));
    json_object *code = json_member(block, "code", json_type_string);
    return sandpool_request_add_block(request, language, json_object_get_string(code), size_of(code), error);
}

static int read_block(json_object *block, sandpool_request *request, sandpool_error **error)
{
    TRY(body_check(block, block_fields, "a block", error));
    return block_read(block, request, error);
}

static int read_file(json_object *file, sandpool_request *request, sandpool_error **error)
{
    const char *path = NULL;
    AUTO(buffer_free) struct buffer bytes = {0};
    TRY(body_check(file, file_fields, "a file", error));
    TRY(body_name(file, "path", &path, error));
    if (!json_decode_base64(json_member(file, "base64", json_type_string), &bytes))
        return fail(error, SANDPOOL_E_INVALID, "the contents of '%.200s' are not valid base64", path);
    bool executable = json_member_flag(file, "executable");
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

typedef int text_setter(sandpool_request *request, const char *text, sandpool_error **error);
typedef int pair_setter(sandpool_request *request, const char *name, const char *value, sandpool_error **error);

static int read_text(json_object *object, const char *key, text_setter *set, sandpool_request *request,
                     sandpool_error **error)
{
    const char *text = NULL;
    TRY(body_name(object, key, &text, error));
    return text ? set(request, text, error) : 0;
}

static int read_pairs(json_object *object, const char *key, pair_setter *set, sandpool_request *request,
                      sandpool_error **error)
{
    json_object *pairs = json_member(object, key, json_type_object);
    if (!pairs)
        return 0;
    json_object_object_foreach (pairs, name, value) {
        if (!json_object_is_type(value, json_type_string) || strlen(json_object_get_string(value)) != size_of(value))
            return fail(error, SANDPOOL_E_INVALID, "'%.80s' in '%s' must be a string with no NUL", name, key);
        TRY(set(request, name, json_object_get_string(value), error));
    }
    return 0;
}

int variables_read(json_object *object, const char *key, sandpool_request *request, sandpool_error **error)
{
    return read_pairs(object, key, sandpool_request_set_variable, request, error);
}

int surroundings_read(json_object *object, sandpool_request *request, sandpool_error **error)
{
    TRY(read_text(object, "cwd", sandpool_request_set_cwd, request, error));
    return variables_read(object, "env", request, error);
}

int session_body_read(struct json_body *body, sandpool_request *request, sandpool_error **error)
{
    static const struct body_field fields[] = {
        {"profile", .type = json_type_string},
        {"stateful", .type = json_type_boolean},
        {"name", .type = json_type_string},
        {"env", .type = json_type_object},
        {"labels", .type = json_type_object},
        {"idle", .type = json_type_double},
        {"durable", .type = json_type_boolean},
        {"snapshot", .type = json_type_string},
        {0},
    };
    TRY(body_finish(body, fields, error));
    json_object *idle = json_object_object_get(body->value, "idle");
    request->stateful = json_member_flag(body->value, "stateful");
    TRY(read_text(body->value, "profile", sandpool_request_set_profile, request, error));
    request->durable = json_member_flag(body->value, "durable");
    TRY(read_text(body->value, "snapshot", sandpool_request_set_snapshot, request, error));
    TRY(read_text(body->value, "name", sandpool_request_set_session_name, request, error));
    TRY(idle ? sandpool_request_set_session_idle(request, json_object_get_double(idle), error) : 0);
    TRY(read_pairs(body->value, "labels", sandpool_request_add_session_label, request, error));
    return surroundings_read(body->value, request, error);
}

int argv_read(const char *program, json_object *list, sandpool_request *request, sandpool_error **error)
{
    size_t count = list ? json_object_array_length(list) : 0;
    size_t first = program ? 1 : 0;
    AUTO(free_p) const char **argv = calloc(first + count + 1, sizeof *argv);
    if (!argv)
        return fail_memory(error);
    argv[0] = program;
    for (size_t i = 0; i < count; i++) {
        json_object *word = json_object_array_get_idx(list, i);
        if (!json_object_is_type(word, json_type_string) ||
            strlen(argv[first + i] = json_object_get_string(word)) != size_of(word))
            return fail(error, SANDPOOL_E_INVALID, "each item of 'argv' must be a string with no NUL");
    }
    return sandpool_request_set_argv(request, argv, error);
}

const struct body_field terminal_fields[] = {{"rows", json_type_int, true}, {"columns", json_type_int, true}, {0}};

static int read_terminal(json_object *terminal, sandpool_request *request, sandpool_error **error)
{
    int64_t rows = json_member_integer(terminal, "rows", 0);
    int64_t columns = json_member_integer(terminal, "columns", 0);
    TRY(body_check(terminal, terminal_fields, "'terminal'", error));
    TRY(process_check_size(rows, columns, error));
    return sandpool_request_set_terminal(request, (unsigned)rows, (unsigned)columns, error);
}

int process_body_read(struct json_body *body, sandpool_request *request, sandpool_error **error)
{
    static const struct body_field fields[] = {
        {"command", .type = json_type_string},
        {"argv", .type = json_type_array},
        {"cwd", .type = json_type_string},
        {"env", .type = json_type_object},
        {"timeout", .type = json_type_double},
        {"stdin", .type = json_type_boolean},
        {"terminal", .type = json_type_object},
        {"agent", .type = json_type_string},
        {0},
    };
    TRY(body_finish(body, fields, error));
    json_object *argv = json_member(body->value, "argv", json_type_array);
    json_object *terminal = json_member(body->value, "terminal", json_type_object);
    json_object *timeout = json_object_object_get(body->value, "timeout");
    if (!argv == !json_member(body->value, "command", json_type_string))
        return fail(error, SANDPOOL_E_INVALID, "the body needs either 'command' or 'argv', and not both");
    request->has_open_stdin = json_member_flag(body->value, "stdin");
    TRY(argv ? argv_read(NULL, argv, request, error)
             : read_text(body->value, "command", sandpool_request_set_shell_line, request, error));
    TRY(terminal ? read_terminal(terminal, request, error) : 0);
    TRY(timeout ? sandpool_request_set_timeout(request, json_object_get_double(timeout), error) : 0);
    TRY(read_text(body->value, "agent", sandpool_request_set_agent, request, error));
    return surroundings_read(body->value, request, error);
}

int run_settings_read(json_object *object, sandpool_request *request, sandpool_error **error)
{
    json_object *timeout = json_object_object_get(object, "timeout");
    json_object *cpu_time = json_object_object_get(object, "cpu_time");
    json_object *memory = json_object_object_get(object, "memory");
    TRY(read_text(object, "profile", sandpool_request_set_profile, request, error));
    TRY(read_text(object, "agent", sandpool_request_set_agent, request, error));
    TRY(timeout ? sandpool_request_set_timeout(request, json_object_get_double(timeout), error) : 0);
    TRY(cpu_time ? sandpool_request_set_cpu_time(request, json_object_get_double(cpu_time), error) : 0);
    TRY(memory ? sandpool_request_set_memory(request, json_object_get_int64(memory), error) : 0);
    TRY(surroundings_read(object, request, error));
    return read_each(json_member(object, "files", json_type_array), read_file, request, error);
}

int run_body_read(struct json_body *body, sandpool_request *request, sandpool_error **error)
{
    TRY(body_finish(body, run_fields, error));
    TRY(run_settings_read(body->value, request, error));
    request->is_buffered = json_member_flag(body->value, "buffered");
    TRY(read_text(body->value, "default_language", sandpool_request_set_default_language, request, error));
    json_object *markdown = json_member(body->value, "markdown", json_type_string);
    json_object *blocks = json_member(body->value, "blocks", json_type_array);
    if (!markdown == !blocks)
        return fail(error, SANDPOOL_E_INVALID, "the body needs either 'markdown' or 'blocks', and not both");
    if (markdown)
        TRY(sandpool_request_set_markdown(request, json_object_get_string(markdown), size_of(markdown), error));
    TRY(read_text(body->value, "context", sandpool_request_set_context, request, error));
    TRY(read_each(blocks, read_block, request, error));
    return read_stdin(body->value, request, error);
}
