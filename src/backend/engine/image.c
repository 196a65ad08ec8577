#include "backend/engine/image.h"

#include "backend/engine/credentials.h"
#include "backend/engine/progress.h"
#include "backend/warden_files.h"
#include "base/files.h"
#include "base/text.h"

#define EXECUTOR_IMAGE EXECUTOR_NAME ":latest"
#define STOCK_IMAGE "docker.io/library/python:3.13-slim"

static int pull_image(const struct engine *engine, const char *name, const struct watch *watch, sandpool_error **error)
{
    watch_report(watch, "pulling %s", name);
    AUTO(progress_free) struct progress progress = {.watch = watch};
    AUTO(buffer_free) struct buffer header = {0};
    AUTO(buffer_free) struct buffer path = {0};
    TRY(credentials_header(name, CREDENTIALS_FOR_PULL, engine->cancel_fd, &header, error));
    /* With no tag, Docker would pull every tag. */
    buffer_printf(&path, "/images/create?fromImage=%s%s", name, strchr(path_leaf(name), ':') ? "" : "&tag=latest");
    TRY(progress_follow(engine, (struct http_request){.headers = (const char *[]){header.data, NULL}},
                        buffer_text(&path), &progress, error));
    if (progress.failure.size == 0)
        return 0;
    return fail(error, SANDPOOL_E_ENGINE,
                "cannot pull the image %s: %s; check its name and this user's '%s login' "
                "(with no registry in reach, 'make image' builds " EXECUTOR_IMAGE ")",
                name, progress.failure.data, engine_program(engine));
}

static void read_image_settings(json_object *settings, struct image *image)
{
    parse_user(json_member_text(settings, "User"), &image->user);
    json_object *variables = json_member(settings, "Env", json_type_array);
    for (size_t i = 0; variables && i < json_object_array_length(variables); i++) {
        const char *variable = json_object_get_string(json_object_array_get_idx(variables, i));
        if (variable && text_starts_with(variable, "PATH=")) {
            buffer_truncate(&image->path, 0);
            buffer_append_text(&image->path, variable + strlen("PATH="));
        }
    }
    json_object *volumes = json_member(settings, "Volumes", json_type_object);
    if (!volumes)
        return;
    json_object_object_foreach (volumes, path, unused) {
        (void)unused;
        size_t length = strlen(path);
        while (length > 1 && path[length - 1] == '/')
            length--;
        buffer_printf(&image->volumes, "%.*s%c", (int)length, path, 0);
    }
}

/* Gives 1 if the engine has it, 0 if not. */
static int inspect(const struct engine *engine, const char *name, struct image *image, sandpool_error **error)
{
    AUTO(http_reply_free) struct http_reply reply = {0};
    TRY(api_call(engine, (struct http_request){.method = "GET"}, &reply, error, "/images/%s/json", name));
    if (reply.status == 404)
        return 0;
    TRY(api_check(engine, &reply, "look up the image", error));
    if (!is_image_reference(json_member_text(reply.json, "Id")))
        return fail(error, SANDPOOL_E_ENGINE, "%s sent a broken description of the image %s; check the engine's log",
                    engine_name(engine), name);
    const char *architecture = json_member_text(reply.json, "Architecture");
    if (*architecture && !text_equal(architecture, WARDEN_ARCHITECTURE))
        return fail(error, SANDPOOL_E_ENGINE,
                    "the image %s is for the %s architecture, and this sandpool for " WARDEN_ARCHITECTURE
                    "; use an image and an engine of the same one",
                    name, architecture);
    buffer_append_text(&image->name, name);
    buffer_append_text(&image->id, json_member_text(reply.json, "Id"));
    json_object *settings = json_member(reply.json, "Config", json_type_object);
    read_image_settings(settings, image);
    image->created = json_member_time(reply.json, "Created");
    image->has_healthcheck = json_member(settings, "Healthcheck", json_type_object);
    return image->name.failed || image->id.failed || image->path.failed || image->volumes.failed ? fail_memory(error)
                                                                                                 : 1;
}

/* Whoever has that name in a registry is a stranger. */
static int find_polyglot(const struct engine *engine, struct image *image, sandpool_error **error)
{
    int found = inspect(engine, POLYGLOT_IMAGE, image, error);
    if (found == 0)
        return fail(error, SANDPOOL_E_ENGINE,
                    "%s does not have the image " POLYGLOT_IMAGE "; build it with 'sandpool image build --polyglot'",
                    engine_name(engine));
    return found < 0 ? found : 0;
}

int image_find(const struct engine *engine, const char *name, enum pull_rule rule, const struct watch *watch,
               struct image *image, sandpool_error **error)
{
    if (name && text_equal(name, POLYGLOT_IMAGE))
        return find_polyglot(engine, image, error);
    int found = name ? 0 : inspect(engine, EXECUTOR_IMAGE, image, error);
    const char *wanted = name ? name : STOCK_IMAGE;
    if (found == 0 && rule != PULL_ALWAYS)
        found = inspect(engine, wanted, image, error);
    if (found == 0 && rule == PULL_NEVER)
        return fail(error, SANDPOOL_E_ENGINE,
                    "%s does not have the image %s, and engine.pull is 'never'; get it with '%s pull', "
                    "or build " EXECUTOR_IMAGE " with 'sandpool image build'",
                    engine_name(engine), wanted, engine_program(engine));
    if (found == 0) {
        TRY(pull_image(engine, wanted, watch, error));
        found = inspect(engine, wanted, image, error);
    }
    if (found == 0)
        return fail(error, SANDPOOL_E_ENGINE, "%s pulled %s but does not have it; check the engine's log",
                    engine_name(engine), wanted);
    return found < 0 ? found : 0;
}
