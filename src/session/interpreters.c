#include "session/interpreters.h"

#include "base/files.h"
#include "base/text.h"

#include <strings.h>

/* The first places are their default contexts'. */
static const struct {
    const char *name;
    enum wire_cell kind;
} languages[DEFAULT_CONTEXTS] = {
    {"python", WIRE_PYTHON_CELL},
    {"javascript", WIRE_NODE_CELL},
    {"typescript", WIRE_NODE_CELL},
    {"bash", WIRE_BASH_CELL},
};

struct context context_of_python(const sandpool_config *config)
{
    return (struct context){{"python"}, config_language(config, "python"), .kind = WIRE_PYTHON_CELL};
}

/* A context's TypeScript is not the config's, which is optional and has a build. */
static const struct language *language_named(struct session *session, const char *name)
{
    static const char *aliases[] = {"ts"};
    struct language *typescript = &session->contexts.typescript;
    if (strcasecmp(name, "typescript") != 0 && strcasecmp(name, "ts") != 0)
        return config_language(session->config, name);
    if (!typescript->name)
        *typescript =
            (struct language){"typescript", {aliases, 1},    config_language(session->config, "javascript")->command,
                              "ts",         .comment = "//", .counts_as = "javascript"};
    return typescript;
}

int context_of_language(struct session *session, const char *name, struct context *context, sandpool_error **error)
{
    const struct language *language = language_named(session, name);
    for (size_t i = 0; language && i < COUNT(languages); i++) {
        if (strcasecmp(language->name, languages[i].name) == 0) {
            *context = (struct context){.language = language, .kind = languages[i].kind, .place = i};
            snprintf(context->id.text, sizeof context->id.text, "%s", languages[i].name);
            return 0;
        }
    }
    return fail(error, SANDPOOL_E_INVALID,
                "a context's language is python, javascript, typescript or bash, and not '%.64s'", name);
}

int context_locate(struct session *session, const char *id, struct context **found, sandpool_error **error)
{
    struct context *places = session->contexts.places;
    struct context fresh;
    for (size_t i = 0; i < WIRE_INTERPRETERS; i++)
        if ((*found = &places[i])->language && text_equal(places[i].id.text, id))
            return 0;
    if (context_of_language(session, id, &fresh, NULL) < 0)
        return fail_named(error, SANDPOOL_E_NOT_FOUND, "context_not_found",
                          "the session has no context '%.64s'; give an id, or python, javascript, typescript or bash",
                          id);
    if (!(*found = &places[fresh.place])->language) {
        fresh.generation = ++session->contexts.generations;
        **found = fresh;
    }
    return 0;
}

int context_find(struct session *session, const char *id, struct context *context, sandpool_error **error)
{
    struct context *found = NULL;
    HOLD(&session->table->lock);
    TRY(context_locate(session, id, &found, error));
    *context = *found;
    return 0;
}

void context_update(struct session *session, const struct context *context)
{
    HOLD(&session->table->lock);
    struct context *kept = &session->contexts.places[context->place];
    if (kept->language && kept->generation == context->generation)
        *kept = *context;
}

void context_start_afresh(struct session *session, struct context *context)
{
    context->interpreter = 0;
    context->cells = 0;
    context->generation = ++session->contexts.generations;
}

void contexts_forget_interpreters(struct session *session)
{
    HOLD(&session->table->lock);
    for (size_t i = 0; i < WIRE_INTERPRETERS; i++)
        context_start_afresh(session, &session->contexts.places[i]);
}

uint64_t contexts_mark(const struct contexts *contexts)
{
    enum { PRIME = 1000003 };
    uint64_t mark = 0;
    for (size_t i = 0; i < WIRE_INTERPRETERS; i++) {
        const struct context *context = &contexts->places[i];
        /* A default context comes into being when it is first looked at, which changes nothing. */
        bool counts = context->language && (i >= DEFAULT_CONTEXTS || context->interpreter);
        mark = ((mark * PRIME + (counts ? context->generation : 0)) * PRIME + context->interpreter) * PRIME +
               (uint64_t)context->cells;
    }
    return mark;
}

void contexts_put(struct json_writer *json, const struct contexts *contexts)
{
    json_open(json, "contexts", '[');
    for (size_t i = 0; i < WIRE_INTERPRETERS; i++) {
        const struct context *context = &contexts->places[i];
        if (!context->language)
            continue;
        json_open(json, NULL, '{');
        json_put_text(json, "id", context->id.text);
        json_put_text(json, "language", context->language->name);
        json_put_text(json, "cwd", context->folder);
        json_put_integer(json, "cells", context->cells);
        json_put_bool(json, "was_running", context->interpreter);
        json_close(json, '}');
    }
    json_close(json, ']');
}

int context_read(struct session *session, json_object *object, struct context **read, sandpool_error **error)
{
    struct context *places = session->contexts.places;
    struct context context;
    const char *id = json_member_text(object, "id");
    const char *folder = json_member_text(object, "cwd");
    if (context_of_language(session, json_member_text(object, "language"), &context, NULL) < 0 ||
        strlen(id) >= sizeof context.id.text || !is_name(id) || strlen(folder) >= sizeof context.folder ||
        (*folder && *folder != '/' && !path_stays_inside(folder)))
        return fail_damaged(error, "one of its contexts has no valid language, id or cwd");
    if (!text_equal(id, context.id.text))
        for (context.place = DEFAULT_CONTEXTS; context.place < WIRE_INTERPRETERS - 1 && places[context.place].language;)
            context.place++;
    if (places[context.place].language)
        return fail_damaged(error, "it has too many contexts");
    memcpy(context.id.text, id, strlen(id) + 1);
    memcpy(context.folder, folder, strlen(folder));
    context_start_afresh(session, &context);
    *(*read = &places[context.place]) = context;
    return 0;
}
