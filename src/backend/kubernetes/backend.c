#include "backend/kubernetes/backend.h"

#include "backend/kubernetes/link.h"
#include "backend/kubernetes/peers.h"
#include "backend/kubernetes/pod.h"
#include "backend/kubernetes/status.h"
#include "backend/network_test.h"
#include "backend/orphans.h"
#include "base/id.h"
#include "base/lock.h"
#include "base/text.h"

/* A pod has no field for pids, so an rlimit stands in. That counts by user over the whole node, so each pod gets a user
 * of its own, from above the ranges that people and subordinate ids are given. */
enum { FIRST_UID = 1 << 30, UIDS = (1 << 30) - (1 << 20) };

struct kubernetes_backend {
    struct backend backend;
    const struct engine_settings *settings;
    struct cluster cluster;
    char instance[64];
    json_object *own_pod; /* NULL outside the namespace */
    const char *warden_image;
    struct orphans orphans;
    struct peer_cache peers;

    pthread_mutex_t lock; /* for opening the test listener, which only profiles with IP sockets need */
    struct test_listener target;
};

static int need_door(struct kubernetes_backend *own, int cancel_fd, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer host = {0};
    HOLD(&own->lock);
    if (*own->target.address)
        return 0;
    TRY(cluster_own_address((struct api){&own->cluster, cancel_fd}, &host, error));
    return test_listener_open(&own->target, buffer_text(&host), error);
}

/* `spec` comes with its profile, name, image, pull rule and kind. */
static int start_pod(struct kubernetes_backend *own, struct pod_spec spec, int cancel_fd, json_object **pod,
                     sandpool_error **error)
{
    json_object *owner = json_member(own->own_pod, "metadata", json_type_object);
    uint32_t uid = FIRST_UID + randombytes_uniform(UIDS);
    spec.settings = &own->settings->kubernetes;
    spec.instance = own->instance;
    spec.warden_image = own->warden_image;
    spec.user = spec.profile->user.uid ? spec.profile->user : (struct user){uid, uid};
    spec.owner_name = json_member_text(owner, "name");
    spec.owner_uid = owner ? json_member_text(owner, "uid") : NULL;
    if (spec.profile->ip_sockets) {
        TRY(need_door(own, cancel_fd, error));
        spec.listener = own->target.address;
    }
    orphans_retry(&own->orphans);
    return pod_start((struct api){&own->cluster, cancel_fd}, &spec, pod, error);
}

static int start(struct backend *backend, const struct profile *profile, const struct image *image, int cancel_fd,
                 struct link **link, sandpool_error **error)
{
    struct kubernetes_backend *owner = (struct kubernetes_backend *)backend;
    AUTO(link_destroy_p) struct link *made = pod_link_new(&owner->cluster, &owner->orphans);
    if (!made)
        return fail_memory(error);
    /* An image that no registry gave is known only by its id, which is no name to pull. */
    bool may_pull = owner->settings->pull != PULL_NEVER && strchr(buffer_text(&image->id), '@');
    TRY(start_pod(owner,
                  (struct pod_spec){.profile = profile,
                                    .name = made->name,
                                    .image = buffer_text(&image->id),
                                    .pull = may_pull ? PULL_MISSING : PULL_NEVER},
                  cancel_fd, NULL, error));
    TRY(pod_link_attach(made, cancel_fd, error));
    made->traits = (struct traits){.by_rlimit = 1U << WAIVE_PIDS,
                                   .is_gvisor = sandbox_is_gvisor(profile),
                                   .has_interface = true,
                                   .is_fenced = profile->ip_sockets,
                                   .has_plain_tmpfs = true};
    *link = TAKE(made);
    return 0;
}

static int check_profile(const struct profile *profile, sandpool_error **error)
{
    if (profile->mount_count)
        return fail(error, SANDPOOL_E_INVALID,
                    "a restricted pod cannot mount a node's folder; take 'mounts' out of profile '%s', and put those "
                    "files in its image",
                    profile->name);
    if (profile->user.uid && !profile_waives(profile, WAIVE_PIDS))
        return fail(error, SANDPOOL_E_INVALID,
                    "pods that share a user would share their pids limit; take 'user' out of profile '%s', or waive "
                    "pids and rely on the kubelet's podPidsLimit",
                    profile->name);
    return 0;
}

static int read_scouts_report(json_object *pod, struct image *image, sandpool_error **error)
{
    json_object *container = status_of_container(pod);
    json_object *end = json_member(json_member(container, "state", json_type_object), "terminated", json_type_object);
    const char *id = json_member_text(container, "imageID");
    /* Some runtimes put a scheme first. */
    id = strstr(id, "://") ? strstr(id, "://") + 3 : id;
    if (!is_image_reference(id))
        return fail(error, SANDPOOL_E_ENGINE, "the node did not say which image %s is; check its container runtime",
                    buffer_text(&image->name));
    buffer_append_text(&image->id, id);
    buffer_append_text(&image->path, json_member_text(end, "message"));
    return image->name.failed || image->id.failed || image->path.failed ? fail_memory(error) : 0;
}

static int find_image(struct backend *backend, const struct profile *profile, enum pull_rule rule,
                      const struct watch *watch, struct image *image, sandpool_error **error)
{
    struct kubernetes_backend *own = (struct kubernetes_backend *)backend;
    AUTO(json_object_put_p) json_object *pod = NULL;
    char name[32];
    TRY(check_profile(profile, error));
    snprintf(name, sizeof name, "sandpool-scout-%.16s", id_random().text);
    if (profile_is_polyglot(profile))
        return fail(error, SANDPOOL_E_ENGINE,
                    "no registry has " POLYGLOT_IMAGE "; build it with 'sandpool image build --polyglot', push it to "
                    "yours, and give profile '%s' that name as its image",
                    profile->name);
    buffer_append_text(&image->name, profile->image ? profile->image : own->settings->kubernetes.image);
    const struct pod_spec spec = {
        .profile = profile, .name = name, .image = buffer_text(&image->name), .pull = rule, .is_scout = true};
    int started = start_pod(own, spec, watch->cancel_fd, &pod, error);
    orphans_remove(&own->orphans, name);
    return started < 0 ? started : read_scouts_report(pod, image, error);
}

static int sweep(struct backend *backend, sandpool_error **error)
{
    struct kubernetes_backend *own = (struct kubernetes_backend *)backend;
    return pod_sweep(&own->cluster, own->instance, error);
}

static int describe(struct backend *backend, struct buffer *text, sandpool_error **error)
{
    struct cluster *cluster = &((struct kubernetes_backend *)backend)->cluster;
    buffer_append_text(text, "Kubernetes ");
    TRY(cluster_version((struct api){cluster, -1}, text, error));
    buffer_printf(text, " at %s, namespace %s", cluster->access.said.server, cluster->namespace);
    return 0;
}

static int list_peers(struct backend *backend, bool fresh, struct buffer *peers, sandpool_error **error)
{
    struct kubernetes_backend *own = (struct kubernetes_backend *)backend;
    return peers_list(&own->peers, &own->cluster, own->settings->kubernetes.peers, fresh, peers, error);
}

static void close_backend(struct backend *backend)
{
    struct kubernetes_backend *own = (struct kubernetes_backend *)backend;
    orphans_retry(&own->orphans);
    buffer_free(&own->orphans.names);
    peers_free(&own->peers);
    json_object_put(own->own_pod);
    access_close(&own->cluster.access);
    test_listener_close(&own->target);
    free(own);
}

DEFINE_RELEASE(struct backend, close_backend)

static const struct backend_ops backend_ops = {
    find_image, start, sweep, describe, .close = close_backend, .list_peers = list_peers};

static bool remove_pod(void *cluster, const char *name)
{
    return pod_remove(cluster, name);
}

/* A pod's host name is its name. */
static int find_own_pod(struct kubernetes_backend *own, int cancel_fd, sandpool_error **error)
{
    const struct access *access = &own->cluster.access;
    const struct api api = {&own->cluster, cancel_fd};
    AUTO(http_reply_free) struct http_reply reply = {0};
    char name[256] = "";
    gethostname(name, sizeof name - 1);
    if (!access->own_namespace || !text_equal(access->own_namespace, own->cluster.namespace) || !is_dns_label(name))
        return 0;
    TRY(pods_call(api, (struct http_request){.method = "GET"}, &reply, error, "/%s", name));
    if (reply.status == 404)
        return 0;
    TRY(cluster_check(api, &reply, "describe the daemon's own pod", error));
    own->own_pod = TAKE(reply.json);
    return 0;
}

static int settle_in(struct kubernetes_backend *own, int cancel_fd, sandpool_error **error)
{
    const struct kubernetes_settings *settings = &own->settings->kubernetes;
    TRY(access_open(&own->cluster.access, settings->kubeconfig, error));
    const char *usual = own->cluster.access.said.namespace;
    own->cluster.namespace = settings->namespace ? settings->namespace : usual ? usual : "default";
    if (!is_dns_label(own->cluster.namespace))
        return fail(error, SANDPOOL_E_INVALID, "'%.80s' is not a namespace; set engine.kubernetes.namespace", usual);
    TRY(find_own_pod(own, cancel_fd, error));
    json_object *container = json_member_item(json_member(own->own_pod, "spec", json_type_object), "containers", 0);
    own->warden_image = settings->warden_image ? settings->warden_image : json_member_text(container, "image");
    if (!*own->warden_image)
        return fail(error, SANDPOOL_E_INVALID,
                    "pods get their warden from sandpool's own image; build it with 'make daemon-image', push it, and "
                    "set engine.kubernetes.warden_image");
    if (settings->peers && !own->own_pod)
        return fail(error, SANDPOOL_E_INVALID,
                    "engine.kubernetes.peers is for a daemon that runs in the sandboxes' namespace, under its pod's "
                    "own host name and service account; take that key out");
    if (settings->peers)
        own->backend.own_name = json_member_text(json_member(own->own_pod, "metadata", json_type_object), "name");
    return 0;
}

int kubernetes_backend_open(const struct engine_settings *settings, const char *instance, int cancel_fd,
                            struct backend **backend, sandpool_error **error)
{
    struct kubernetes_backend *own = malloc(sizeof *own);
    if (!own)
        return fail_memory(error);
    *own = (struct kubernetes_backend){{.ops = &backend_ops},
                                       settings,
                                       .orphans = {remove_pod, &own->cluster, .lock = PTHREAD_MUTEX_INITIALIZER},
                                       .peers = {PTHREAD_MUTEX_INITIALIZER, .fetching = PTHREAD_MUTEX_INITIALIZER},
                                       .lock = PTHREAD_MUTEX_INITIALIZER};
    AUTO(close_backend_p) struct backend *made = &own->backend;
    snprintf(own->instance, sizeof own->instance, "%s", instance);
    TRY(settle_in(own, cancel_fd, error));
    *backend = TAKE(made);
    return 0;
}
