#include "backend/kubernetes/spec.h"

#include "backend/warden_files.h"
#include "wire/protocol.h"
#include "wire/seal.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#define PROGRAM "/usr/local/bin/sandpool"
#define SCOUTS_REPORT "/dev/termination-log"

static void put_metadata(struct json_writer *json, const struct pod_spec *spec)
{
    json_open(json, "metadata", '{');
    json_put_text(json, "name", spec->name);
    json_open(json, "labels", '{');
    json_put_text(json, INSTANCE_LABEL, spec->instance);
    json_put_text(json, "sandpool.role", spec->is_scout ? "scout" : "sandbox");
    json_close(json, '}');
    /* A profile's name may hold what a label cannot. */
    json_open(json, "annotations", '{');
    json_put_text(json, "sandpool.profile", spec->profile->name);
    json_close(json, '}');
    if (spec->owner_uid) {
        json_open(json, "ownerReferences", '[');
        json_open(json, NULL, '{');
        json_put_text(json, "apiVersion", "v1");
        json_put_text(json, "kind", "Pod");
        json_put_text(json, "name", spec->owner_name);
        json_put_text(json, "uid", spec->owner_uid);
        json_close(json, '}');
        json_close(json, ']');
    }
    json_close(json, '}');
}

static void put_amounts(struct json_writer *json, const char *key, int64_t millicpus, int64_t memory)
{
    json_open(json, key, '{');
    json_put_format(json, "cpu", "%" PRId64 "m", millicpus);
    json_put_format(json, "memory", "%" PRId64, memory);
    json_close(json, '}');
}

static void put_mount(struct json_writer *json, size_t volume, const char *path, bool read_only)
{
    json_open(json, NULL, '{');
    json_put_format(json, "name", "volume-%zu", volume);
    json_put_text(json, "mountPath", path);
    json_put_bool(json, "readOnly", read_only);
    json_close(json, '}');
}

/* Waived limits are asked for too, since a quota admits no pod without them. */
static void put_confinement(struct json_writer *json, const struct pod_spec *spec)
{
    const struct limits *limits = &spec->profile->limits;
    const struct resource_requests *requests = &spec->settings->requests;
    json_put_literal(json, "securityContext",
                     "{\"allowPrivilegeEscalation\":false,\"readOnlyRootFilesystem\":true,"
                     "\"capabilities\":{\"drop\":[\"ALL\"]}}");
    json_put_text(json, "workingDir", "/");
    json_open(json, "resources", '{');
    put_amounts(json, "limits", limits->millicpus, limits->memory);
    put_amounts(json, "requests", MIN(requests->millicpus, limits->millicpus), MIN(requests->memory, limits->memory));
    json_close(json, '}');
}

static void put_init_container(struct json_writer *json, const struct pod_spec *spec)
{
    json_open(json, NULL, '{');
    json_put_text(json, "name", INIT_CONTAINER);
    json_put_text(json, "image", spec->warden_image);
    json_put_text(json, "imagePullPolicy", "IfNotPresent");
    json_open(json, "command", '[');
    json_put_text(json, NULL, PROGRAM);
    json_put_text(json, NULL, "kit");
    json_put_text(json, NULL, "--into=" WARDEN_MOUNT);
    json_put_format(json, NULL, "--hash=%s", warden_files_hash());
    if (spec->listener)
        json_put_format(json, NULL, "--%s=%s", spec->is_scout ? "unfenced" : "fenced", spec->listener);
    json_close(json, ']');
    json_put_text(json, "terminationMessagePolicy", "FallbackToLogsOnError");
    put_confinement(json, spec);
    json_open(json, "volumeMounts", '[');
    put_mount(json, 0, WARDEN_MOUNT, false);
    json_close(json, ']');
    json_close(json, '}');
}

static void put_container(struct json_writer *json, const struct pod_spec *spec)
{
    static const char *const policies[] = {
        [PULL_MISSING] = "IfNotPresent", [PULL_NEVER] = "Never", [PULL_ALWAYS] = "Always"};
    json_open(json, NULL, '{');
    json_put_text(json, "name", WARDEN_CONTAINER);
    json_put_text(json, "image", spec->image);
    json_put_text(json, "imagePullPolicy", policies[spec->pull]);
    json_put_literal(json, "command",
                     spec->is_scout ? "[\"" WIRE_PROBE "\",\"path\",\"" SCOUTS_REPORT "\"]"
                                    : "[\"" WARDEN_FILES "/warden\",\"" SEAL_FLAG "\"]");
    /* With these, a dead host closes the warden's stdin, and the warden exits. */
    json_put_bool(json, "stdin", !spec->is_scout);
    json_put_bool(json, "stdinOnce", !spec->is_scout);
    /* Every container gets this file, on the node's disk, writable and with no limit. */
    json_put_text(json, "terminationMessagePath", spec->is_scout ? SCOUTS_REPORT : WIRE_OUT_OF_REACH);
    put_confinement(json, spec);
    json_open(json, "volumeMounts", '[');
    put_mount(json, 0, WARDEN_MOUNT, true);
    struct tmpfs tmpfs;
    for (size_t i = 0; !spec->is_scout && profile_writable(spec->profile, i, &tmpfs); i++)
        put_mount(json, i + 1, tmpfs.path, false);
    json_close(json, ']');
    json_close(json, '}');
}

static void put_volumes(struct json_writer *json, const struct pod_spec *spec)
{
    json_open(json, "volumes", '[');
    json_put_literal(json, NULL, "{\"name\":\"volume-0\",\"emptyDir\":{\"sizeLimit\":\"16Mi\"}}");
    struct tmpfs tmpfs;
    for (size_t i = 0; !spec->is_scout && profile_writable(spec->profile, i, &tmpfs); i++) {
        json_open(json, NULL, '{');
        json_put_format(json, "name", "volume-%zu", i + 1);
        json_open(json, "emptyDir", '{');
        json_put_text(json, "medium", "Memory");
        json_put_format(json, "sizeLimit", "%" PRId64, tmpfs.size);
        json_close(json, '}');
        json_close(json, '}');
    }
    json_close(json, ']');
}

/* The API server takes a null for a field that is left out. */
static void put_placement(struct json_writer *json, const struct profile *profile)
{
    json_put_text(json, "runtimeClassName", profile->runtime);
    json_open(json, "nodeSelector", '{');
    bool names_architecture = false;
    for (size_t i = 0; i < profile->node_selector.count; i += 2) {
        json_put_text(json, profile->node_selector.items[i], profile->node_selector.items[i + 1]);
        names_architecture |= strcmp(profile->node_selector.items[i], "kubernetes.io/arch") == 0;
    }
    if (!names_architecture)
        json_put_text(json, "kubernetes.io/arch", WARDEN_ARCHITECTURE);
    json_close(json, '}');
    json_open(json, "tolerations", '[');
    for (size_t i = 0; i < profile->tolerations.count; i++) {
        const struct toleration *toleration = &profile->tolerations.items[i];
        json_open(json, NULL, '{');
        json_put_text(json, "key", toleration->key);
        json_put_text(json, "operator", toleration->comparison);
        json_put_text(json, "value", toleration->value);
        json_put_text(json, "effect", toleration->effect);
        if (toleration->seconds)
            json_put_integer(json, "tolerationSeconds", toleration->seconds);
        json_close(json, '}');
    }
    json_close(json, ']');
}

void pod_spec_put(struct json_writer *json, const void *context)
{
    const struct pod_spec *spec = context;
    json_put_text(json, "apiVersion", "v1");
    json_put_text(json, "kind", "Pod");
    put_metadata(json, spec);
    json_open(json, "spec", '{');
    json_put_text(json, "restartPolicy", "Never");
    json_put_integer(json, "terminationGracePeriodSeconds", 1);
    json_put_bool(json, "automountServiceAccountToken", false);
    json_put_bool(json, "enableServiceLinks", false);
    json_put_text(json, "hostname", "sandbox");
    /* A look-up then fails at once, and the cluster's own names stay unknown. */
    json_put_text(json, "dnsPolicy", "None");
    json_put_literal(json, "dnsConfig", "{\"nameservers\":[\"127.0.0.1\"]}");
    json_open(json, "securityContext", '{');
    json_put_bool(json, "runAsNonRoot", true);
    json_put_integer(json, "runAsUser", spec->user.uid);
    json_put_integer(json, "runAsGroup", spec->user.gid);
    json_put_literal(json, "seccompProfile", "{\"type\":\"RuntimeDefault\"}");
    json_close(json, '}');
    put_placement(json, spec->profile);
    json_open(json, "initContainers", '[');
    put_init_container(json, spec);
    json_close(json, ']');
    json_open(json, "containers", '[');
    put_container(json, spec);
    json_close(json, ']');
    put_volumes(json, spec);
    json_close(json, '}');
}
