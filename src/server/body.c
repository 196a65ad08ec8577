#include "server/body.h"

#include "base/text.h"

/* Each item costs json-c about a hundred bytes, however short it is. */
enum { MAX_DEPTH = 16, MAX_ITEMS = 100000 };

static void count_items(struct json_body *body, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (!body->in_string)
            body->items += bytes[i] == ',';
        body->in_string ^= bytes[i] == '"' && !body->escaped;
        body->escaped = body->in_string && bytes[i] == '\\' && !body->escaped;
    }
}

int body_feed(struct json_body *body, const char *bytes, size_t size, sandpool_error **error)
{
    if (!body->tokener) {
        if (!(body->tokener = json_tokener_new_ex(MAX_DEPTH)))
            return fail_memory(error);
        json_tokener_set_flags(body->tokener, JSON_TOKENER_STRICT | JSON_TOKENER_ALLOW_TRAILING_CHARS);
        if (size >= 3 && memcmp(bytes, "\xEF\xBB\xBF", 3) == 0)
            return body_feed(body, bytes + 3, size - 3, error);
    }
    count_items(body, bytes, size);
    if (body->items > MAX_ITEMS)
        return fail(error, SANDPOOL_E_LIMIT, "the body has more than %d items, which is the limit", MAX_ITEMS);
    size_t used = 0;
    if (!body->complete) {
        body->value = json_tokener_parse_ex(body->tokener, bytes, (int)size);
        enum json_tokener_error state = json_tokener_get_error(body->tokener);
        if (state != json_tokener_success)
            return state == json_tokener_continue ? 0
                                                  : fail(error, SANDPOOL_E_INVALID, "the body is not valid JSON: %s",
                                                         json_tokener_error_desc(state));
        body->complete = true;
        used = json_tokener_get_parse_end(body->tokener);
    }
    for (; used < size; used++)
        if (!bytes[used] || !strchr(" \t\r\n", bytes[used]))
            return fail(error, SANDPOOL_E_INVALID, "the body is not valid JSON: something follows its end");
    return 0;
}

void body_free(struct json_body *body)
{
    if (body->tokener)
        json_tokener_free(body->tokener);
    json_object_put(body->value);
    *body = (struct json_body){0};
}

static int check_member(const char *name, json_object *value, const struct body_field *fields, const char *what,
                        sandpool_error **error)
{
    const struct body_field *field = fields;
    while (field->name && !text_equal(field->name, name))
        field++;
    if (!field->name) {
        AUTO(buffer_free) struct buffer valid = {0};
        for (field = fields; field->name; field++)
            buffer_append_listed(&valid, field->name);
        return fail(error, SANDPOOL_E_INVALID, "%s has the unknown field '%.80s'; it takes %s", what, name,
                    valid.size ? valid.data : "none");
    }
    json_type type = json_object_get_type(value);
    if (value && type != field->type && !(type == json_type_int && field->type == json_type_double))
        return fail(error, SANDPOOL_E_INVALID, "'%s' in %s must be of type %s, not %s", name, what,
                    field->type == json_type_double ? "number" : json_type_to_name(field->type),
                    json_type_to_name(type));
    return 0;
}

int body_check(json_object *object, const struct body_field *fields, const char *what, sandpool_error **error)
{
    if (!json_object_is_type(object, json_type_object))
        return fail(error, SANDPOOL_E_INVALID, "%s must be a JSON object", what);
    json_object_object_foreach (object, name, value) {
        TRY(check_member(name, value, fields, what, error));
    }
    for (; fields->name; fields++)
        if (fields->required && !json_object_object_get(object, fields->name))
            return fail(error, SANDPOOL_E_INVALID, "%s lacks the field '%s'", what, fields->name);
    return 0;
}

int body_finish(struct json_body *body, const struct body_field *fields, sandpool_error **error)
{
    if (!body->tokener && !(body->value = json_object_new_object()))
        return fail_memory(error);
    if (body->tokener && !body->complete)
        return fail(error, SANDPOOL_E_INVALID, "the body is not valid JSON: it is cut short, or not an object");
    return body_check(body->value, fields, "the body", error);
}

int body_name(json_object *object, const char *key, const char **name, sandpool_error **error)
{
    json_object *member = json_member(object, key, json_type_string);
    *name = json_object_get_string(member);
    if (member && strlen(*name) != (size_t)json_object_get_string_len(member))
        return fail(error, SANDPOOL_E_INVALID, "'%s' cannot hold a NUL", key);
    return 0;
}
