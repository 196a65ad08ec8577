#include "session/contexts.h"

#include "sandbox/files.h"
#include "session/files.h"
#include "session/find.h"
#include "session/records.h"

#include <string.h>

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
    TRY(context_of_language(session, language, context, error));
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
    for (context->place = (size_t)DEFAULT_CONTEXTS; context->place < WIRE_INTERPRETERS; context->place++) {
        if (!session->contexts.places[context->place].language) {
            context_start_afresh(session, context);
            session->contexts.places[context->place] = *context;
            return 0;
        }
    }
    return fail_named(error, SANDPOOL_E_LIMIT, "too_many_contexts",
                      "a session has at most %zu contexts beside the default ones; remove one first",
                      WIRE_INTERPRETERS - (size_t)DEFAULT_CONTEXTS);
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
    TRY(context_locate(session, "python", &(struct context *){NULL}, error));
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
        TRY(context_locate(session, id, &context, error));
        context_start_afresh(session, context);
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
