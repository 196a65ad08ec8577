#include "backend/engine/backend.h"

#include "backend/engine/attach.h"
#include "backend/engine/build.h"
#include "backend/engine/discover.h"
#include "backend/engine/image.h"
#include "backend/engine/volume.h"
#include "backend/orphans.h"
#include "backend/warden_files.h"
#include "base/turnstile.h"
#include "wire/protocol.h"

#include <string.h>

/* Docker 20.10 can deadlock when many containers end together, because its network code takes two locks in either
 * order. It then starts none until it is restarted. */
enum { MOST_ENDING = 4, ENDING_PATIENCE_MS = 10000 };

struct engine_backend {
    struct backend backend;
    struct engine engine;
    struct service *service;
    char instance[64];
    char volume[64];
    struct orphans orphans;
    struct turnstile endings;
};

struct engine_link {
    struct link link;
    struct engine_backend *backend;
    struct container container;
    struct attachment attachment;
};

static ssize_t link_receive(struct link *link, char *bytes, size_t size)
{
    return attach_receive(&((struct engine_link *)link)->attachment, bytes, size);
}

static ssize_t link_send(struct link *link, const char *bytes, size_t size)
{
    return upgrade_send(&((struct engine_link *)link)->attachment.upgrade, bytes, size);
}

static const char *link_last_words(struct link *link)
{
    return buffer_text(&((const struct engine_link *)link)->attachment.last_words);
}

static bool remove_container(void *engine, const char *name)
{
    struct container container = {.engine = engine};
    snprintf(container.name, sizeof container.name, "%s", name);
    container_remove(&container);
    return !*container.name;
}

static void link_destroy(struct link *link)
{
    struct engine_link *own = (struct engine_link *)link;
    /* Closing the stream already ends the container. */
    if (link->is_at_rest)
        turnstile_enter(&own->backend->endings);
    attach_close(&own->attachment);
    bool is_gone = orphans_remove(&own->backend->orphans, own->container.name);
    if (link->is_at_rest)
        turnstile_leave(&own->backend->endings, is_gone);
    free(own);
}

static const struct link_ops link_ops = {link_receive, link_send, link_last_words, link_destroy};

static struct engine cancellable(const struct engine_backend *own, int cancel_fd)
{
    struct engine engine = own->engine;
    engine.cancel_fd = cancel_fd;
    return engine;
}

/* Each runtime has its own words for a controller that it lacks. */
static int explain_start(int failure, sandpool_error **cause, sandpool_error **error)
{
    static const char *const signs[] = {"cgroup controller", "controller `", "cpu.max", "pids.max", "memory.max"};
    for (size_t i = 0; i < COUNT(signs); i++)
        if (strstr(sandpool_error_message(*cause), signs[i]))
            return fail(error, SANDPOOL_E_WALL,
                        "a cgroup wall is missing, so nothing ran: %s; " DELEGATION_REMEDY
                        ", or accept the risk with 'waive' in the profile",
                        sandpool_error_message(*cause));
    fail_with(error, cause);
    return failure;
}

static int start_once(struct engine_backend *backend, const struct spec *spec, struct link **link,
                      sandpool_error **error)
{
    struct engine_link *own = calloc(1, sizeof *own);
    if (!own)
        return fail_memory(error);
    AUTO(link_destroy_p) struct link *made = &own->link;
    AUTO(buffer_free) struct buffer body = {0};
    *made = (struct link){.ops = &link_ops};
    own->backend = backend;
    own->container.engine = spec->engine;
    TRY(spec_sandbox(spec, &body, error));
    TRY(container_create(&own->container, &body, error));
    int kept = container_check(&own->container, spec->profile, error);
    TRY(kept);
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    int started = attach_open(&own->attachment, &own->container, &cause);
    if (started < 0 || (started = container_start(&own->container, &cause)) < 0)
        return explain_start(started, &cause, error);
    made->fd = own->attachment.upgrade.fd;
    if (sandbox_is_gvisor(spec->profile))
        made->traits = (struct traits){.proved = (unsigned)kept, .by_rlimit = 1U << WAIVE_PIDS, .is_gvisor = true};
    made->traits.untried_workarounds = ~spec->workarounds;
    snprintf(made->name, sizeof made->name, "%s", own->container.name);
    *link = TAKE(made);
    return 0;
}

static int start(struct backend *backend, const struct profile *profile, const struct image *image, int cancel_fd,
                 struct link **link, sandpool_error **error)
{
    struct engine_backend *own = (struct engine_backend *)backend;
    const struct engine engine = cancellable(own, cancel_fd);
    const struct spec spec = {&engine, profile, image, own->instance, own->volume, backend->workarounds};
    int exists = volume_exists(&spec, error);
    TRY(exists);
    orphans_retry(&own->orphans);
    /* Looking inside the volume costs a container, so it is taken to be full until a start fails. */
    AUTO(sandpool_error_free_p) sandpool_error *first = NULL;
    int started = exists ? start_once(own, &spec, link, &first) : 0;
    if (exists && started == 0)
        return 0;
    if (first && !strstr(sandpool_error_message(first), WARDEN_FILES)) {
        fail_with(error, &first);
        return started;
    }
    TRY(volume_install(&spec, error));
    return start_once(own, &spec, link, error);
}

static int find_image(struct backend *backend, const struct profile *profile, enum pull_rule rule,
                      const struct watch *watch, struct image *image, sandpool_error **error)
{
    struct engine_backend *own = (struct engine_backend *)backend;
    const struct engine engine = cancellable(own, watch->cancel_fd);
    return image_find(&engine, profile->image, rule, watch, image, error);
}

static int build(struct backend *backend, const struct build_order *order, const struct watch *watch, struct buffer *id,
                 sandpool_error **error)
{
    const struct engine engine = cancellable((struct engine_backend *)backend, watch->cancel_fd);
    return build_image(&engine, order, watch, id, error);
}

static int tag(struct backend *backend, const char *id, const char *repository, const char *name,
               sandpool_error **error)
{
    return build_tag(&((struct engine_backend *)backend)->engine, id, repository, name, error);
}

static int sweep(struct backend *backend, sandpool_error **error)
{
    struct engine_backend *own = (struct engine_backend *)backend;
    return container_sweep(&own->engine, own->instance, error);
}

static int describe(struct backend *backend, struct buffer *text, sandpool_error **error)
{
    const struct engine *engine = &((struct engine_backend *)backend)->engine;
    AUTO(http_reply_free) struct http_reply reply = {0};
    TRY(api_call(engine, (struct http_request){.method = "GET"}, &reply, error, "/version"));
    TRY(api_check(engine, &reply, "tell its version", error));
    buffer_printf(text, "%s %.40s at %s", engine_name(engine), json_member_text(reply.json, "Version"),
                  engine->address);
    return 0;
}

static void close_backend(struct backend *backend)
{
    struct engine_backend *own = (struct engine_backend *)backend;
    service_stop(own->service);
    buffer_free(&own->orphans.names);
    turnstile_free(&own->endings);
    free(backend);
}

DEFINE_RELEASE(struct backend, close_backend)

static const struct backend_ops backend_ops = {find_image, start, sweep, describe, build, tag, .close = close_backend};

int engine_backend_open(const struct engine_settings *settings, const char *instance, int cancel_fd,
                        struct backend **backend, sandpool_error **error)
{
    struct engine_backend *own = calloc(1, sizeof *own);
    if (!own)
        return fail_memory(error);
    AUTO(close_backend_p) struct backend *made = &own->backend;
    made->ops = &backend_ops;
    turnstile_init(&own->endings, MOST_ENDING, ENDING_PATIENCE_MS);
    own->orphans = (struct orphans){remove_container, &own->engine, .lock = PTHREAD_MUTEX_INITIALIZER};
    snprintf(own->instance, sizeof own->instance, "%s", instance);
    snprintf(own->volume, sizeof own->volume, "sandpool-warden-" WARDEN_ARCHITECTURE "-%s", warden_files_hash());
    own->engine.cancel_fd = cancel_fd;
    TRY(engine_discover(settings, &own->engine, &own->service, error));
    own->engine.cancel_fd = -1;
    *backend = TAKE(made);
    return 0;
}
