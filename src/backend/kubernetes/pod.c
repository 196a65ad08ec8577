#include "backend/kubernetes/pod.h"

#include "backend/kubernetes/status.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

#include <poll.h>

enum { SHORT_TIMEOUT_S = 20, CREATE_TRIES = 8, FIRST_PAUSE_MS = 20, LONGEST_EVENT = 4 << 20 };

struct vigil {
    bool is_scout;
    struct buffer line, why;
    json_object *pod;
    int verdict; /* as from status_judge */
    sandpool_error **error;
};

static void vigil_free(struct vigil *vigil)
{
    buffer_free(&vigil->line);
    buffer_free(&vigil->why);
    json_object_put(vigil->pod);
}

static int judge_event(struct vigil *vigil)
{
    AUTO(json_object_put_p) json_object *event = json_tokener_parse(buffer_text(&vigil->line));
    const char *type = json_member_text(event, "type");
    if (text_equal(type, "DELETED"))
        return fail(vigil->error, SANDPOOL_E_SANDBOX, "the pod was deleted as it started; run again");
    if (!text_equal(type, "ADDED") && !text_equal(type, "MODIFIED"))
        return 0;
    json_object_put(vigil->pod);
    vigil->pod = json_object_get(json_member(event, "object", json_type_object));
    return status_judge(vigil->pod, vigil->is_scout, &vigil->why, vigil->error);
}

/* One event to a line. */
static bool receive_events(void *context, const char *bytes, size_t size)
{
    struct vigil *vigil = context;
    for (const char *end = NULL; vigil->verdict == 0 && (end = memchr(bytes, '\n', size)); bytes = end + 1) {
        buffer_append(&vigil->line, bytes, (size_t)(end - bytes));
        vigil->verdict = judge_event(vigil);
        buffer_truncate(&vigil->line, 0);
        size -= (size_t)(end + 1 - bytes);
    }
    buffer_append(&vigil->line, bytes, size);
    return vigil->verdict == 0 && vigil->line.size < LONGEST_EVENT;
}

static int create(struct api api, const struct pod_spec *spec, struct http_reply *reply, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer body = {0};
    if (!json_compose(&body, pod_spec_put, spec))
        return fail_memory(error);
    /* Pods that are made at once collide on the quota's count, and the server may shed load. */
    for (int tries = 0; tries < CREATE_TRIES && !is_cancelled(api.cancel_fd); tries++) {
        TRY(pods_call(api, (struct http_request){"POST", &body, .timeout_s = SHORT_TIMEOUT_S, .must_finish = true},
                      reply, error, "%s", ""));
        if (reply->status != 409 && reply->status != 429)
            break;
        poll(&(struct pollfd){.fd = api.cancel_fd, .events = POLLIN}, 1, FIRST_PAUSE_MS << tries);
    }
    return is_cancelled(api.cancel_fd) ? fail_cancelled(error) : cluster_check(api, reply, "create a pod", error);
}

int pod_start(struct api api, const struct pod_spec *spec, json_object **pod, sandpool_error **error)
{
    AUTO(http_reply_free) struct http_reply reply = {0};
    AUTO(buffer_free) struct buffer version = {0};
    AUTO(vigil_free) struct vigil vigil = {spec->is_scout, .error = error};
    TRY(create(api, spec, &reply, error));
    http_escape(&version, json_member_text(json_member(reply.json, "metadata", json_type_object), "resourceVersion"));
    long seconds = (long)(spec->settings->start_timeout / 1000);
    int64_t deadline = clock_after_ms(seconds * 1000);
    const struct http_request request = {"GET", .timeout_s = seconds + SHORT_TIMEOUT_S, .receive = receive_events,
                                         .context = &vigil};
    TRY(pods_call(api, request, &reply, error,
                  "?watch=1&fieldSelector=metadata.name%%3D%s&resourceVersion=%s&timeoutSeconds=%ld", spec->name,
                  buffer_text(&version), seconds));
    TRY(cluster_check(api, &reply, "watch a pod", error));
    TRY(vigil.verdict);
    if (vigil.verdict == 0 && clock_now() < deadline)
        return fail(error, SANDPOOL_E_ENGINE, "the API server stopped reporting on a pod as it started; run again");
    if (vigil.verdict == 0)
        return fail(error, SANDPOOL_E_ENGINE,
                    "the pod was still pending after %s (%s); make room for it on a node that the profile allows, or "
                    "raise engine.kubernetes.start_timeout",
                    show_duration(seconds * 1000).text, vigil.why.size ? vigil.why.data : "it gives no reason");
    if (pod)
        *pod = TAKE(vigil.pod);
    return 0;
}

/* With the pod's own grace. To force it would drop its NetworkPolicy while its code may still run. */
bool pod_remove(struct cluster *cluster, const char *name)
{
    enum { PATIENCE_MS = 5000, PAUSE_MS = 250 };
    const struct api api = {cluster, -1};
    struct http_request request = {"DELETE", .timeout_s = SHORT_TIMEOUT_S};
    AUTO(http_reply_free) struct http_reply reply = {0};
    if (pods_call(api, request, &reply, NULL, "/%s", name) < 0 || (reply.status / 100 != 2 && reply.status != 404))
        return false;
    /* Until it is gone it counts against the quota. If its node is down, the cluster finishes the job. */
    request.method = "GET";
    for (int64_t deadline = clock_after_ms(PATIENCE_MS); reply.status != 404 && clock_now() < deadline;)
        if (pods_call(api, request, &reply, NULL, "/%s", name) < 0 ||
            (reply.status != 404 && poll(NULL, 0, PAUSE_MS) < 0))
            break;
    return true;
}

int pod_list(struct api api, const char *selector, const char *options, struct http_reply *reply,
             sandpool_error **error)
{
    AUTO(buffer_free) struct buffer escaped = {0};
    http_escape(&escaped, selector);
    if (escaped.failed)
        return fail_memory(error);
    TRY(pods_call(api, (struct http_request){"GET", .timeout_s = SHORT_TIMEOUT_S}, reply, error, "?labelSelector=%s&%s",
                  escaped.data, options));
    return cluster_check(api, reply, "list the pods", error);
}

int pod_sweep(struct cluster *cluster, const char *instance, sandpool_error **error)
{
    enum { PAGE = 200 };
    char page[16];
    snprintf(page, sizeof page, "limit=%d", PAGE);
    AUTO(buffer_free) struct buffer selector = {0};
    buffer_printf(&selector, INSTANCE_LABEL "=%s", instance);
    for (size_t removed = PAGE; removed == PAGE;) {
        AUTO(http_reply_free) struct http_reply reply = {0};
        TRY(pod_list((struct api){cluster, -1}, buffer_text(&selector), page, &reply, error));
        json_object *pod = NULL;
        removed = 0;
        for (size_t i = 0; (pod = json_member_item(reply.json, "items", i)); i++) {
            json_object *metadata = json_member(pod, "metadata", json_type_object);
            const char *name = json_member_text(metadata, "name");
            removed += is_dns_label(name) &&
                       text_equal(json_member_text(json_member(metadata, "labels", json_type_object), INSTANCE_LABEL),
                                  instance) &&
                       pod_remove(cluster, name);
        }
    }
    return 0;
}
