#include "front/api/contexts.h"

#include "http/answer.h"
#include "session/contexts.h"

#define CONTEXTS "/v1/sessions/{id}/contexts"

static int serve_create(struct call *call, sandpool_error **error)
{
    static const struct body_field fields[] = {
        {"language", .type = json_type_string}, {"cwd", .type = json_type_string}, {0}};
    const struct caller caller = call_caller(call);
    AUTO(json_answer_free) struct json_answer document = {0};
    const char *language = NULL;
    const char *folder = NULL;
    TRY(body_finish(&call->body, fields, error));
    TRY(body_name(call->body.value, "language", &language, error));
    TRY(body_name(call->body.value, "cwd", &folder, error));
    TRY(answer_begin(&document, error));
    TRY(context_create(&caller, language ? language : "python", folder, &document.json, error));
    return answer_end(call, MHD_HTTP_CREATED, &document, error);
}

static int serve_list(struct call *call, sandpool_error **error)
{
    const struct caller caller = call_caller(call);
    AUTO(json_answer_free) struct json_answer document = {0};
    TRY(answer_begin(&document, error));
    json_open(&document.json, NULL, '{');
    json_open(&document.json, "contexts", '[');
    TRY(contexts_describe(&caller, &document.json, error));
    json_close(&document.json, ']');
    json_close(&document.json, '}');
    return answer_end(call, MHD_HTTP_OK, &document, error);
}

int contexts_serve_restart(struct call *call, sandpool_error **error)
{
    const struct caller caller = call_caller(call);
    TRY(context_restart(&caller, call->name, error));
    return answer_empty(call, error);
}

int contexts_serve_remove(struct call *call, sandpool_error **error)
{
    const struct caller caller = call_caller(call);
    TRY(context_remove(&caller, call->name, error));
    return answer_empty(call, error);
}

const struct route context_routes[] = {
    {"POST", CONTEXTS, .serve = serve_create},
    {"GET", CONTEXTS, .serve = serve_list},
    {"POST", CONTEXTS "/{name}/restart", .serve = contexts_serve_restart},
    {"DELETE", CONTEXTS "/{name}", .serve = contexts_serve_remove},
    {0},
};
