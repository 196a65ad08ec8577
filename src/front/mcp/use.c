#include "front/mcp/use.h"

#include "front/api/run_body.h"
#include "session/sessions.h"

#include <string.h>
#include <strings.h>

int use_find_session(struct use *use, bool may_open, sandpool_error **error)
{
    const char *given = json_member_text(use->arguments, "session");
    if (!*given || strlen(given) > MAX_NAME_LENGTH)
        return fail(error, SANDPOOL_E_INVALID, "'session' must be an id that this server gave%s",
                    may_open ? ", or 'new'" : "");
    use->caller.session = given;
    if (!may_open || strcasecmp(given, "new") != 0)
        return 0;
    int result =
        session_open(&use->caller, (struct session_options){use->mcp->profile, .stateful = true}, &use->opened, error);
    use->request->found_no_room = result == SANDPOOL_E_BUSY;
    TRY(result);
    use->caller.session = use->opened.text;
    buffer_printf(&use->text, "[session: %s]\n", use->opened.text);
    return 0;
}

int use_read_surroundings(struct use *use, sandpool_error **error)
{
    json_object *timeout = json_object_object_get(use->arguments, "timeout");
    json_object *cwd = json_object_object_get(use->arguments, "cwd");
    json_object *env = json_object_object_get(use->arguments, "env");
    if ((cwd && !json_object_is_type(cwd, json_type_string)) || (env && !json_object_is_type(env, json_type_object)))
        return fail(error, SANDPOOL_E_INVALID, "'cwd' must be a string, and 'env' an object");
    TRY(timeout ? sandpool_request_set_timeout(use->request, json_object_get_double(timeout), error) : 0);
    return surroundings_read(use->arguments, use->request, error);
}

void use_add_text(struct use *use, const char *bytes, size_t size)
{
    struct buffer *text = &use->text;
    size_t head = size > MOST_TEXT ? MOST_TEXT / 2 : size;
    buffer_append(text, bytes, head);
    if (head < size) {
        buffer_printf(text, "\n[... %zu bytes omitted ...]\n", size - 2 * head);
        buffer_append(text, bytes + size - head, head);
    }
}

bool use_put_image(struct use *use, const char *base64, const char *bytes, size_t size)
{
    struct json_writer *json = use->json;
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

void use_add_note(struct use *use, const char *before, const char *note, const char *after)
{
    struct buffer *text = &use->text;
    if (note)
        buffer_printf(text, "%s%s%s%s\n", text->size && text->data[text->size - 1] != '\n' ? "\n" : "", before, note,
                      after);
}
