#include "front/azure/code.h"

#include "base/text.h"
#include "front/azure/identity.h"
#include "http/answer.h"
#include "run/display.h"
#include "run/request.h"

#include <strings.h>

static int add_command(json_object *words, sandpool_request *request, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer script = {0};
    for (size_t i = 0; i < json_object_array_length(words); i++) {
        const char *word = json_object_get_string(json_object_array_get_idx(words, i));
        text_append_shell_word(&script, word ? word : "");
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
    TRY(body_end(&call->body, error));
    if (strcasecmp(json_member_text(body, "executionType"), "asynchronous") == 0)
        return fail(error, SANDPOOL_E_INVALID, "only synchronous executions are served");
    TRY(call_new_request(call, &request, error));
    TRY(add_code(body, request, error));
    if (input)
        TRY(sandpool_request_set_stdin(request, json_object_get_string(input),
                                       (size_t)json_object_get_string_len(input), error));
    if (timeout)
        TRY(sandpool_request_set_timeout(request, (double)timeout, error));
    TRY(azure_find_session(call, true, error));
    TRY(sandpool_request_set_session(request, call->session, error));
    return sandpool_run(call->pool, request, result, error);
}

/* A client that `takes_only_text` throws on any other kind of value. */
static void put_value(struct json_writer *json, const char *key, const sandpool_block *block, bool takes_only_text)
{
    AUTO(json_object_put_p) json_object *value = block->value_json ? json_tokener_parse(block->value_json) : NULL;
    if (block->images.size && !takes_only_text) {
        json_open(json, key, '{');
        json_put_text(json, "type", "image");
        json_put_text(json, "format", "png");
        json_put_text(json, "base64_data",
                      BUFFER_ITEMS(&block->images, const char *)[BUFFER_COUNT(&block->images, const char *) - 1]);
        json_close(json, '}');
    } else if (json_object_is_type(value, json_type_string)) {
        json_put_sized_text(json, key, json_object_get_string(value), (size_t)json_object_get_string_len(value));
    } else if (json_object_is_type(value, json_type_boolean) && !takes_only_text) {
        json_put_bool(json, key, json_object_get_boolean(value));
    } else if (value && json_is_number(block->value_json) && !takes_only_text) {
        json_put_literal(json, key, block->value_json);
    } else {
        json_put_text(json, key, block->value ? block->value : "");
    }
}

/* Clients show a model only stderr, so the hint goes there. */
static void put_outcome(struct json_writer *json, const sandpool_result *result, const char *value_key,
                        bool takes_only_text)
{
    const sandpool_block *block = sandpool_result_block(result, 0);
    AUTO(buffer_free) struct buffer errors = {0};
    buffer_append(&errors, block->err.text.data, block->err.text.size);
    if (result->hint && result->status != SANDPOOL_NO_CODE)
        buffer_printf(&errors, "%s\n", result->hint);
    json_put_sized_text(json, "stdout", block->out.text.data, block->out.text.size);
    json_put_sized_text(json, "stderr", errors.data, errors.size);
    put_value(json, value_key, block, takes_only_text);
    display_put_json(block, json);
    json_put_integer(json, "executionTimeInMilliseconds", result->duration_us / 1000);
}

static bool went_well(const sandpool_result *result)
{
    return result->status == SANDPOOL_OK || result->status == SANDPOOL_NO_CODE;
}

int azure_serve_code(struct call *call, sandpool_error **error)
{
    AUTO(sandpool_result_free_p) sandpool_result *result = NULL;
    AUTO(json_answer_free) struct json_answer document = {0};
    TRY(answer_begin(&document, error));
    TRY(run(call, json_member(call->body.value, "properties", json_type_object), &result, error));
    json_open(&document.json, NULL, '{');
    json_open(&document.json, "properties", '{');
    json_put_text(&document.json, "status", went_well(result) ? "Success" : "Failure");
    put_outcome(&document.json, result, "result", false);
    json_close(&document.json, '}');
    json_close(&document.json, '}');
    return answer_end(call, MHD_HTTP_OK, &document, error);
}

int azure_serve_execution(struct call *call, sandpool_error **error)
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
    put_outcome(json, result, "executionResult", azure_is_for_dotnet(call));
    json_close(json, '}');
    json_close(json, '}');
    return answer_end(call, MHD_HTTP_OK, &document, error);
}
