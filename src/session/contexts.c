#include "session/contexts.h"

#include "base/text.h"
#include "sandbox/files.h"
#include "session/files.h"
#include "session/records.h"
#include "session/table.h"

#include <strings.h>

/* The first places are their default contexts'. */
static const struct {
    const char *name;
    enum wire_cell kind;
} languages[] = {
    {"python", WIRE_PYTHON_CELL},
    {"javascript", WIRE_NODE_CELL},
    {"typescript", WIRE_NODE_CELL},
    {"bash", WIRE_BASH_CELL},
};

struct context context_of_python(const sandpool_config *config)
{
    return (struct context){{"python"}, config_language(config, "python"), .kind = WIRE_PYTHON_CELL};
}

/* TypeScript is not among the config's defaults, where it would make a reply's `ts` fences run. */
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

/* Gives the place of its default context. */
static int find_language(struct session *session, const char *name, struct context *context, sandpool_error **error)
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

static int find(struct session *session, const char *id, struct context **found, sandpool_error **error)
{
    struct context *places = session->contexts.places;
    struct context fresh;
    for (size_t i = 0; i < WIRE_INTERPRETERS; i++)
        if ((*found = &places[i])->language && text_equal(places[i].id.text, id))
            return 0;
    if (find_language(session, id, &fresh, NULL) < 0)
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
    TRY(find(session, id, &found, error));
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

static void start_afresh(struct session *session, struct context *context)
{
    context->interpreter = 0;
    context->cells = 0;
    context->generation = ++session->contexts.generations;
}

void contexts_forget_interpreters(struct session *session)
{
    HOLD(&session->table->lock);
    for (size_t i = 0; i < WIRE_INTERPRETERS; i++)
        start_afresh(session, &session->contexts.places[i]);
}

static void put_context(struct json_writer *json, const struct session *session, const struct context *context)
{
    const char *folder = context->folder;
    json_open(json, NULL, '{');
    json_put_text(json, "id", context->id.text);
    json_put_text(json, "language", context->language->name);
    json_put_format(json, "cwd", "%s%s%s", *folder == '/' ? "" : session->access.profile->workspace,
                    *folder && *folder != '/' ? "/" : "", folder);
    json_close(json, '}');
}

static int plan_context(struct session *session, const char *language, const char *folder, struct context *context,
                        sandpool_error **error)
{
    const struct profile *profile = session->access.profile;
    HOLD(&session->table->lock);
    TRY(find_language(session, language, context, error));
    if (!profile_allows(profile, context->language))
        return fail_named(error, SANDPOOL_E_DENIED, "rejected", "profile '%s' does not run %s", profile->name,
                          context->language->name);
    if (strlen(folder) >= sizeof context->folder)
        return fail(error, SANDPOOL_E_LIMIT, "a context's cwd may have at most %zu bytes", sizeof context->folder - 1);
    memcpy(context->folder, folder, strlen(folder));
    context->id = id_random();
    return 0;
}

static int take_place(struct session *session, struct context *context, sandpool_error **error)
{
    HOLD(&session->table->lock);
    for (context->place = COUNT(languages); context->place < WIRE_INTERPRETERS; context->place++) {
        if (!session->contexts.places[context->place].language) {
            start_afresh(session, context);
            session->contexts.places[context->place] = *context;
            return 0;
        }
    }
    return fail_named(error, SANDPOOL_E_LIMIT, "too_many_contexts",
                      "a session has at most %zu contexts beside the default ones; remove one first",
                      WIRE_INTERPRETERS - COUNT(languages));
}

int context_create(const struct caller *caller, const char *language, const char *folder, struct json_writer *json,
                   sandpool_error **error)
{
    AUTO(session_release_p) struct session *session = NULL;
    struct context context;
    TRY(session_find(caller, &session, error));
    TRY(plan_context(session, language, folder ? folder : "", &context, error));
    TRY(session_check_path(context.folder, error));
    TRY(take_place(session, &context, error));
    put_context(json, session, &context);
    return 0;
}

int contexts_describe(const struct caller *caller, struct json_writer *json, sandpool_error **error)
{
    AUTO(session_release_p) struct session *session = NULL;
    TRY(session_find(caller, &session, error));
    HOLD(&session->table->lock);
    TRY(find(session, "python", &(struct context *){NULL}, error));
    for (size_t i = 0; i < WIRE_INTERPRETERS; i++)
        if (session->contexts.places[i].language)
            put_context(json, session, &session->contexts.places[i]);
    return 0;
}

int context_language(const struct caller *caller, const char *id, struct buffer *name, sandpool_error **error)
{
    AUTO(session_release_p) struct session *session = NULL;
    struct context context;
    TRY(session_find(caller, &session, error));
    TRY(context_find(session, id, &context, error));
    buffer_append_text(name, context.language->name);
    return name->failed ? fail_memory(error) : 0;
}

static int end_interpreter(struct session *session, const char *id, bool removes, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer request = {0};
    AUTO(channel_close_p) struct channel *channel = NULL;
    {
        struct context *context = NULL;
        HOLD(&session->table->lock);
        TRY(find(session, id, &context, error));
        start_afresh(session, context);
        context->language = removes ? NULL : context->language;
        size_t start = word_begin(&request, CHANNEL_END_INTERPRETER);
        frame_add_number(&request, context->place);
        frame_end(&request, start);
    }
    TRY(channel_open(&session->access, &request, FRAME_CHUNK, &channel, error));
    TRY(files_await(channel, error));
    return 0;
}

static int end_and_record(const struct caller *caller, const char *id, bool removes, sandpool_error **error)
{
    AUTO(session_release_p) struct session *session = NULL;
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    int result = session_find(caller, &session, &cause);
    result = result < 0 ? result : end_interpreter(session, id, removes, &cause);
    const struct session_record record = {removes ? "remove_context" : "restart_context",
                                          .session = session ? session->id.text : NULL};
    return record_outcome(caller, record, result, &cause, error);
}

int context_restart(const struct caller *caller, const char *id, sandpool_error **error)
{
    return end_and_record(caller, id, false, error);
}

int context_remove(const struct caller *caller, const char *id, sandpool_error **error)
{
    return end_and_record(caller, id, true, error);
}
