#include "backend/engine/image.h"

#include "backend/kit.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/text.h"

#define EXECUTOR_IMAGE "sandpool-executor:latest"
#define STOCK_IMAGE "docker.io/library/python:3.13-slim"

enum { MAX_MESSAGE = 64 << 10, PROGRESS_EVERY_MS = 1000 };

struct pull {
    const struct watch *watch;
    struct buffer line;
    struct buffer failure;
    int64_t next_progress;
};

static void read_pull_message(struct pull *pull, json_object *message)
{
    const char *failure = json_member_text(json_member(message, "errorDetail", json_type_object), "message");
    failure = *failure ? failure : json_member_text(message, "error");
    if (pull->failure.size == 0)
        buffer_append_text(&pull->failure, failure);

    const char *status = json_member_text(message, "status");
    const char *layer = json_member_text(message, "id");
    json_object *detail = json_member(message, "progressDetail", json_type_object);
    double done = (double)json_object_get_int64(json_member(detail, "current", json_type_int));
    double total = (double)json_object_get_int64(json_member(detail, "total", json_type_int));
    if (total <= 0 && *status) {
        watch_report(pull->watch, "%s%s%s", layer, *layer ? ": " : "", status);
    } else if (total > 0 && clock_now() >= pull->next_progress) {
        watch_report(pull->watch, "%s: %s, %.1f of %.1f MB", layer, status, done / 1e6, total / 1e6);
        pull->next_progress = clock_after_ms(PROGRESS_EVERY_MS);
    }
}

/* One JSON object to a line. */
static void receive_pull(void *context, const char *bytes, size_t size)
{
    struct pull *pull = context;
    for (size_t i = 0; i < size; i++) {
        if (bytes[i] == '\n') {
            AUTO(json_object_put_p) json_object *message = json_tokener_parse(buffer_text(&pull->line));
            read_pull_message(pull, message);
            buffer_truncate(&pull->line, 0);
        } else if (pull->line.size < MAX_MESSAGE) {
            buffer_append(&pull->line, &bytes[i], 1);
        }
    }
}

static void pull_free(struct pull *pull)
{
    buffer_free(&pull->line);
    buffer_free(&pull->failure);
}

static int pull_image(const struct engine *engine, const char *name, const struct watch *watch, sandpool_error **error)
{
    watch_report(watch, "pulling %s", name);
    AUTO(pull_free) struct pull pull = {.watch = watch};
    AUTO(api_reply_free) struct api_reply reply = {0};
    /* With no tag, Docker would pull every tag. */
    TRY(api_call(engine, (struct api_request){"POST", .receive = receive_pull, .context = &pull}, &reply, error,
                 "/images/create?fromImage=%s%s", name, strchr(path_leaf(name), ':') ? "" : "&tag=latest"));
    receive_pull(&pull, "\n", 1);
    if (reply.status == 200 && pull.failure.size == 0)
        return 0;
    return fail(error, SANDPOOL_E_ENGINE,
                "cannot pull the image %s: %s; check its name, or get it with '%s pull' "
                "(with no registry in reach, 'make image' builds " EXECUTOR_IMAGE ")",
                name, pull.failure.size ? pull.failure.data : json_member_text(reply.json, "message"),
                engine_program(engine));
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
    AUTO(api_reply_free) struct api_reply reply = {0};
    TRY(api_call(engine, (struct api_request){.method = "GET"}, &reply, error, "/images/%s/json", name));
    if (reply.status == 404)
        return 0;
    TRY(api_check(engine, &reply, "look up the image", error));
    if (!is_image_reference(json_member_text(reply.json, "Id")))
        return fail(error, SANDPOOL_E_ENGINE, "%s sent a broken description of the image %s; check the engine's log",
                    engine_name(engine), name);
    const char *architecture = json_member_text(reply.json, "Architecture");
    if (*architecture && !text_equal(architecture, KIT_ARCHITECTURE))
        return fail(error, SANDPOOL_E_ENGINE,
                    "the image %s is for the %s architecture, and this sandpool for " KIT_ARCHITECTURE
                    "; use an image and an engine of the same one",
                    name, architecture);
    buffer_append_text(&image->name, name);
    buffer_append_text(&image->id, json_member_text(reply.json, "Id"));
    json_object *settings = json_member(reply.json, "Config", json_type_object);
    read_image_settings(settings, image);
    struct tm created = {0};
    image->created =
        strptime(json_member_text(reply.json, "Created"), "%Y-%m-%dT%H:%M:%S", &created) ? timegm(&created) : 0;
    image->has_healthcheck = json_member(settings, "Healthcheck", json_type_object);
    return image->name.failed || image->id.failed || image->path.failed || image->volumes.failed ? fail_memory(error)
                                                                                                 : 1;
}

int image_find(const struct engine *engine, const char *name, enum pull_rule rule, const struct watch *watch,
               struct image *image, sandpool_error **error)
{
    int found = name ? 0 : inspect(engine, EXECUTOR_IMAGE, image, error);
    const char *wanted = name ? name : STOCK_IMAGE;
    if (found == 0 && rule != PULL_ALWAYS)
        found = inspect(engine, wanted, image, error);
    if (found == 0 && rule == PULL_NEVER)
        return fail(error, SANDPOOL_E_ENGINE,
                    "%s does not have the image %s, and engine.pull is 'never'; get it with '%s pull', "
                    "or build " EXECUTOR_IMAGE " with 'make image'",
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
