/* A result read back from its JSON, without the files' contents. */
#include "base/json.h"
#include "base/text.h"
#include "run/display.h"

static const char *line(sandpool_result *result, json_object *object, const char *key)
{
    return *json_member_text(object, key) ? result_line(result, "%s", json_member_text(object, key)) : NULL;
}

static bool append_text(struct buffer *text, json_object *object, const char *key)
{
    json_object *member = json_member(object, key, json_type_string);
    buffer_append(text, json_object_get_string(member), (size_t)json_object_get_string_len(member));
    return !text->failed;
}

static int64_t microseconds(json_object *object, const char *key)
{
    double milliseconds = json_object_get_double(json_member(object, key, json_type_double));
    return milliseconds > 0 && milliseconds < 1e12 ? (int64_t)(milliseconds * 1000 + 0.5) : 0;
}

static bool read_status(json_object *object, sandpool_status *status)
{
    for (*status = SANDPOOL_OK; (int)*status < STATUSES; (*status)++)
        if (text_equal(sandpool_status_name(*status), json_member_text(object, "status")))
            return true;
    return false;
}

static bool add_block(sandpool_result *result, json_object *object)
{
    if (!buffer_reserve(&result->blocks, sizeof(sandpool_block)))
        return false;
    sandpool_block block = {
        .language = result_line(result, "%s", json_member_text(object, "language")),
        .exit_code = (int)json_member_integer(object, "exit_code", -1),
        .out.bytes = (uint64_t)json_member_integer(object, "stdout_bytes", 0),
        .err.bytes = (uint64_t)json_member_integer(object, "stderr_bytes", 0),
        .truncated = json_member_flag(object, "truncated"),
        .wall_us = microseconds(object, "wall_ms"),
        .cpu_us = microseconds(object, "cpu_ms"),
        .peak_bytes = json_member_integer(object, "peak_memory_bytes", 0),
    };
    if (*json_member_text(object, "value"))
        block.value = arena_text(&result->arena, json_member_text(object, "value"));
    json_object *images = json_member(object, "images", json_type_array);
    for (size_t i = 0; images && i < json_object_array_length(images); i++) {
        const char *text = json_object_get_string(json_object_array_get_idx(images, i));
        const char *copy = arena_text(&result->arena, text ? text : "");
        buffer_append(&block.images, (const void *)&copy, copy ? sizeof copy : 0);
    }
    display_from_json(object, result, &block);
    json_object *violations = json_member(object, "violations", json_type_array);
    for (size_t i = 0; violations && i < json_object_array_length(violations); i++) {
        json_object *each = json_object_array_get_idx(violations, i);
        const sandpool_violation violation = {result_line(result, "%s", json_member_text(each, "rule")),
                                              result_line(result, "%s", json_member_text(each, "message")),
                                              (size_t)json_member_integer(each, "line", 1),
                                              !text_equal(json_member_text(each, "action"), "warn")};
        buffer_append(&block.violations, &violation, sizeof violation);
    }
    bool read = read_status(object, &block.status) && append_text(&block.out.text, object, "stdout") &&
                append_text(&block.err.text, object, "stderr");
    buffer_append(&result->blocks, &block, sizeof block);
    return read;
}

static bool add_file(sandpool_result *result, json_object *object)
{
    sandpool_file file = {.path = arena_text(&result->arena, json_member_text(object, "path")),
                          .size = (uint64_t)json_member_integer(object, "size", 0)};
    snprintf(file.sha256.text, sizeof file.sha256.text, "%s", json_member_text(object, "sha256"));
    buffer_append(&result->files, &file, sizeof file);
    return file.path && !result->files.failed;
}

static bool add_each(sandpool_result *result, json_object *list, bool (*add)(sandpool_result *, json_object *))
{
    for (size_t i = 0; list && i < json_object_array_length(list); i++)
        if (!add(result, json_object_array_get_idx(list, i)))
            return false;
    return list;
}

int result_from_json(json_object *object, sandpool_result **result, sandpool_error **error)
{
    AUTO(sandpool_result_free_p) sandpool_result *made = NULL;
    TRY(result_new(&made, error));
    snprintf(made->id.text, sizeof made->id.text, "%s", json_member_text(object, "id"));
    made->exit_code = (int)json_member_integer(object, "exit_code", status_exit_code(SANDPOOL_ERROR));
    made->duration_us = microseconds(object, "duration_ms");
    made->queue_us = microseconds(object, "queue_ms");
    made->files_omitted = (uint64_t)json_member_integer(object, "files_omitted", 0);
    made->state_lost = json_member_flag(object, "state_lost");
    json_object *woke = json_member(object, "woke", json_type_object);
    const char *woke_text = woke ? json_object_to_json_string_ext(woke, JSON_C_TO_STRING_PLAIN) : NULL;
    made->woke = woke_text ? arena_text(&made->arena, woke_text) : NULL;
    made->hint = line(made, object, "hint");
    made->error = line(made, object, "error");
    made->agent = line(made, object, "agent");
    if (!read_status(object, &made->status) || !append_text(&made->output, object, "output") ||
        !add_each(made, json_member(object, "blocks", json_type_array), add_block) ||
        !add_each(made, json_member(object, "files", json_type_array), add_file))
        return fail(error, SANDPOOL_E_ENGINE, "the daemon sent no whole result; check its log");
    *result = TAKE(made);
    return 0;
}
