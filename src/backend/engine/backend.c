#include "backend/engine/backend.h"

#include "backend/engine/attach.h"
#include "backend/engine/discover.h"
#include "backend/engine/image.h"
#include "backend/engine/volume.h"
#include "backend/kit.h"
#include "wire/protocol.h"

#include <string.h>

struct engine_backend {
    struct backend backend;
    const struct engine_settings *settings;
    struct engine engine;
    struct service *service;
    char instance[64];
    char volume[64];
};

struct engine_link {
    struct link link;
    struct container container;
    struct attachment attachment;
};

static ssize_t link_receive(struct link *link, char *bytes, size_t size)
{
    return attach_receive(&((struct engine_link *)link)->attachment, bytes, size);
}

static ssize_t link_send(struct link *link, const char *bytes, size_t size)
{
    return attach_send(&((struct engine_link *)link)->attachment, bytes, size);
}

static const char *link_last_words(const struct link *link)
{
    return buffer_text(&((const struct engine_link *)link)->attachment.last_words);
}

static void link_destroy(struct link *link)
{
    struct engine_link *own = (struct engine_link *)link;
    attach_close(&own->attachment);
    container_remove(&own->container);
    free(own);
}

DEFINE_RELEASE(struct link, link_destroy)

static const struct link_ops link_ops = {link_receive, link_send, link_last_words, link_destroy};

static struct engine cancellable(const struct engine_backend *own, int cancel_fd)
{
    struct engine engine = own->engine;
    engine.cancel_fd = cancel_fd;
    return engine;
}

static int start_once(struct engine_backend *backend, const struct spec *spec, struct link **link,
                      sandpool_error **error)
{
    struct engine_link *own = calloc(1, sizeof *own);
    if (!own)
        return fail_memory(error);
    AUTO(link_destroy_p) struct link *made = &own->link;
    AUTO(buffer_free) struct buffer body = {0};
    own->container.engine = spec->engine;
    TRY(spec_sandbox(spec, &body, error));
    TRY(container_create(&own->container, &body, error));
    TRY(container_check(&own->container, spec->profile->runtime, error));
    TRY(attach_open(&own->attachment, &own->container, error));
    TRY(container_start(&own->container, error));
    own->container.engine = &backend->engine;
    *made = (struct link){.ops = &link_ops, .fd = own->attachment.fd};
    snprintf(made->name, sizeof made->name, "%s", own->container.name);
    *link = TAKE(made);
    return 0;
}

static int start(struct backend *backend, const struct profile *profile, const struct image *image, int cancel_fd,
                 struct link **link, sandpool_error **error)
{
    struct engine_backend *own = (struct engine_backend *)backend;
    const struct engine engine = cancellable(own, cancel_fd);
    const struct spec spec = {&engine, profile, image, own->instance, own->volume};
    int exists = volume_exists(&spec, error);
    TRY(exists);
    /* Looking inside the volume costs a container, so it is taken to be full until a start fails. */
    AUTO(sandpool_error_free_p) sandpool_error *first = NULL;
    if (exists && start_once(own, &spec, link, &first) == 0)
        return 0;
    if (first && !strstr(sandpool_error_message(first), WIRE_KIT))
        return fail_with(error, &first);
    TRY(volume_install(&spec, error));
    return start_once(own, &spec, link, error);
}

static int find_image(struct backend *backend, const struct profile *profile, const struct watch *watch,
                      struct image *image, sandpool_error **error)
{
    struct engine_backend *own = (struct engine_backend *)backend;
    const struct engine engine = cancellable(own, watch->cancel_fd);
    return image_find(&engine, profile->image, own->settings->pull, watch, image, error);
}

static void close_backend(struct backend *backend)
{
    service_stop(((struct engine_backend *)backend)->service);
    free(backend);
}

DEFINE_RELEASE(struct backend, close_backend)

static const struct backend_ops backend_ops = {find_image, start, close_backend};

int engine_backend_open(const struct engine_settings *settings, const char *instance, int cancel_fd,
                        struct backend **backend, sandpool_error **error)
{
    struct engine_backend *own = calloc(1, sizeof *own);
    if (!own)
        return fail_memory(error);
    AUTO(close_backend_p) struct backend *made = &own->backend;
    made->ops = &backend_ops;
    own->settings = settings;
    snprintf(own->instance, sizeof own->instance, "%s", instance);
    snprintf(own->volume, sizeof own->volume, "sandpool-warden-" KIT_ARCHITECTURE "-%s", kit_hash());
    own->engine.cancel_fd = cancel_fd;
    TRY(engine_discover(settings, &own->engine, &own->service, error));
    own->engine.cancel_fd = -1;
    *backend = TAKE(made);
    return 0;
}
