#include "backend/engine/build.h"

#include "backend/engine/credentials.h"
#include "backend/engine/progress.h"
#include "base/environment.h"
#include "base/text.h"

#include <string.h>

/* Takes the object over. */
static void add_json_parameter(struct buffer *path, const char *name, json_object *object)
{
    char *escaped = object ? curl_easy_escape(NULL, json_object_to_json_string(object), 0) : NULL;
    path->failed |= !escaped;
    buffer_printf(path, "&%s=%s", name, escaped ? escaped : "");
    curl_free(escaped);
    json_object_put(object);
}

static json_object *pair(const char *name, const char *value)
{
    json_object *object = json_object_new_object();
    if (object)
        json_object_object_add(object, name, json_object_new_string(value));
    return object;
}

/* Gives 1 for Docker with userns-remap, which lets no container share the host's network. */
static int remaps_users(const struct engine *engine, sandpool_error **error)
{
    if (engine->is_podman)
        return 0;
    AUTO(http_reply_free) struct http_reply reply = {0};
    TRY(api_call(engine, (struct http_request){.method = "GET"}, &reply, error, "/info"));
    TRY(api_check(engine, &reply, "describe itself", error));
    json_object *options = json_member(reply.json, "SecurityOptions", json_type_array);
    for (size_t i = 0; options && i < json_object_array_length(options); i++) {
        const char *option = json_object_get_string(json_object_array_get_idx(options, i));
        if (option && text_equal(option, "name=userns"))
            return 1;
    }
    return 0;
}

int build_image(const struct engine *engine, const struct build_order *order, const struct watch *watch,
                struct buffer *id, sandpool_error **error)
{
    static const char *const mirrors[] = {"PIP_INDEX_URL", "http_proxy",  "https_proxy", "no_proxy",
                                          "HTTP_PROXY",    "HTTPS_PROXY", "NO_PROXY"};
    AUTO(progress_free) struct progress progress = {.watch = watch};
    AUTO(buffer_free) struct buffer header = {0};
    AUTO(buffer_free) struct buffer path = {0};
    TRY(credentials_header(order->base, CREDENTIALS_FOR_BUILD, engine->cancel_fd, &header, error));
    int is_remapped = remaps_users(engine, error);
    TRY(is_remapped);
    /* The host's network reaches whatever mirrors and proxies the host does. */
    buffer_printf(&path, "/build?networkmode=%s&rm=1&forcerm=1%s%s", is_remapped ? "default" : "host",
                  order->pull ? "&pull=1" : "", order->no_cache ? "&nocache=1" : "");
    json_object *arguments = pair("BASE", order->base);
    for (size_t i = 0; arguments && i < COUNT(mirrors); i++)
        if (environment_value(mirrors[i]))
            json_object_object_add(arguments, mirrors[i], json_object_new_string(environment_value(mirrors[i])));
    if (environment_value(*mirrors) && strchr(environment_value(*mirrors), '@'))
        watch_report(watch, "warning: the image's history will hold the password in %s; do not publish it", *mirrors);
    add_json_parameter(&path, "buildargs", arguments);
    add_json_parameter(&path, "labels", pair("sandpool.sources", order->sources));
    if (path.failed)
        return fail_memory(error);
    const struct http_request request = {
        .body = order->context, .content_type = "application/x-tar", .headers = (const char *[]){header.data, NULL}};
    TRY(progress_follow(engine, request, path.data, &progress, error));
    if (progress.failure.size > 0 || !is_image_reference(buffer_text(&progress.built)))
        return fail(error, SANDPOOL_E_ENGINE, "%s could not build the image on %s: %s", engine_name(engine),
                    order->base, progress.failure.size ? progress.failure.data : "it named no result");
    buffer_append_text(id, progress.built.data);
    return id->failed ? fail_memory(error) : 0;
}

int build_tag(const struct engine *engine, const char *id, const char *repository, const char *tag,
              sandpool_error **error)
{
    AUTO(http_reply_free) struct http_reply reply = {0};
    TRY(api_call(engine, (struct http_request){.method = "POST"}, &reply, error, "/images/%s/tag?repo=%s&tag=%s", id,
                 repository, tag));
    return api_check(engine, &reply, "name the image", error);
}
