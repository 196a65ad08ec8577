#include "backend/engine/volume.h"

#include "backend/engine/container.h"
#include "backend/warden_files.h"
#include "base/text.h"
#include "wire/protocol.h"

/* Two hosts that fill the volume at once can trip over each other's link. */
enum { INSTALL_TRIES = 3 };

int volume_exists(const struct spec *spec, sandpool_error **error)
{
    AUTO(http_reply_free) struct http_reply reply = {0};
    TRY(api_call(spec->engine, (struct http_request){.method = "GET"}, &reply, error, "/volumes/%s", spec->volume));
    return reply.status == 200;
}

/* Asked only here, because engines are slow to answer, and a wrong one never gets as far as having the volume. */
static int check_architecture(const struct engine *engine, sandpool_error **error)
{
    AUTO(http_reply_free) struct http_reply reply = {0};
    TRY(api_call(engine, (struct http_request){.method = "GET"}, &reply, error, "/version"));
    TRY(api_check(engine, &reply, "tell its version", error));
    const char *system = json_member_text(reply.json, "Os");
    const char *architecture = json_member_text(reply.json, "Arch");
    if (!text_equal(system, "linux") || !text_equal(architecture, WARDEN_ARCHITECTURE))
        return fail(error, SANDPOOL_E_ENGINE,
                    "%s at %s runs on %s/%s, and this sandpool needs linux/" WARDEN_ARCHITECTURE
                    "; use a build of sandpool for the engine's architecture",
                    engine_name(engine), engine->address, system, architecture);
    return 0;
}

static int create_volume(const struct spec *spec, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer body = {0};
    AUTO(http_reply_free) struct http_reply reply = {0};
    buffer_printf(&body, "{\"Name\":\"%s\",\"Labels\":{\"sandpool.kit\":\"%s\"}}", spec->volume, warden_files_hash());
    TRY(api_call(spec->engine, (struct http_request){"POST", .body = &body}, &reply, error, "/volumes/create"));
    if (reply.status / 100 != 2 && volume_exists(spec, NULL) > 0)
        return 0;
    return api_check(spec->engine, &reply, "create the warden's volume", error);
}

static int fill(const struct container *installer, sandpool_error **error)
{
    AUTO(http_reply_free) struct http_reply reply = {0};
    TRY(api_call(installer->engine, (struct http_request){.method = "HEAD"}, &reply, error,
                 "/containers/%s/archive?path=" WARDEN_FILES "/warden", installer->name));
    if (reply.status == 200)
        return 0;
    AUTO(buffer_free) struct buffer tar = {0};
    TRY(warden_files_archive(&tar, error));
    TRY(api_call(installer->engine, (struct http_request){"PUT", .body = &tar, .content_type = "application/x-tar"},
                 &reply, error, "/containers/%s/archive?path=" WARDEN_MOUNT, installer->name));
    return api_check(installer->engine, &reply, "copy the warden into its volume", error);
}

int volume_install(const struct spec *spec, sandpool_error **error)
{
    TRY(check_architecture(spec->engine, error));
    TRY(create_volume(spec, error));
    AUTO(buffer_free) struct buffer body = {0};
    AUTO(container_remove) struct container installer = {.engine = spec->engine};
    TRY(spec_installer(spec, &body, error));
    TRY(container_create(&installer, &body, error));
    for (int tries = 1; tries < INSTALL_TRIES; tries++)
        if (fill(&installer, NULL) == 0)
            return 0;
    return fill(&installer, error);
}
