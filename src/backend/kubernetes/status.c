#include "backend/kubernetes/status.h"

#include "backend/kubernetes/spec.h"
#include "backend/network_test.h"
#include "base/text.h"

static json_object *inside(json_object *object, const char *name)
{
    return json_member(object, name, json_type_object);
}

static json_object *find(json_object *pod, const char *list, const char *key, const char *wanted)
{
    json_object *item = NULL;
    for (size_t i = 0; (item = json_member_item(inside(pod, "status"), list, i)); i++)
        if (text_equal(json_member_text(item, key), wanted))
            break;
    return item;
}

json_object *status_of_container(json_object *pod)
{
    return find(pod, "containerStatuses", "name", WARDEN_CONTAINER);
}

static bool is_being_deleted(json_object *pod)
{
    return *json_member_text(inside(pod, "metadata"), "deletionTimestamp");
}

bool status_is_ready(json_object *pod)
{
    return !is_being_deleted(pod) &&
           text_equal(json_member_text(find(pod, "conditions", "type", "Ready"), "status"), "True");
}

/* Gives whether `object` had a reason. */
static bool tell(json_object *object, struct buffer *why)
{
    const char *reason = json_member_text(object, "reason");
    const char *message = json_member_text(object, "message");
    buffer_printf(why, "%.80s%s%.*s", reason, *reason && *message ? ": " : "",
                  *reason ? (int)strcspn(message, "\n") : 0, message);
    return *reason;
}

void status_explain_end(json_object *pod, struct buffer *why)
{
    json_object *end = inside(inside(status_of_container(pod), "state"), "terminated");
    if (tell(inside(pod, "status"), why) || tell(find(pod, "conditions", "type", "DisruptionTarget"), why))
        return;
    if (is_being_deleted(pod))
        buffer_append_text(why, "its pod was deleted");
    else if (json_member_integer(end, "exitCode", 0) != 0)
        tell(end, why);
}

static bool is_hopeless(json_object *waiting)
{
    const char *reason = json_member_text(waiting, "reason");
    return strstr(reason, "Image") || strstr(reason, "Err");
}

/* As opposed to a registry that fails for now, which is no reason to move to another image. */
static bool is_absent(const char *why)
{
    return strstr(why, "NeverPull") ||
           (strstr(why, "Image") && (strstr(why, "not found") || strstr(why, "manifest unknown")));
}

static int judge_init(json_object *state, const char *namespace, bool is_scout, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer why = {0};
    int64_t code = json_member_integer(inside(state, "terminated"), "exitCode", 0);
    if (code == NETWORK_TEST_FAILED && is_scout)
        return fail(error, SANDPOOL_E_WALL,
                    "the network wall cannot be proved, so nothing ran: the control pod did not reach sandpool's "
                    "listener; let pods labelled sandpool.role=scout out, and leave sandpool's own ports open to the "
                    "whole namespace, or give the profile "
                    "'ip_sockets: false'");
    if (code == NETWORK_TEST_FAILED)
        return fail(error, SANDPOOL_E_WALL,
                    "the network wall is missing, so nothing ran: a sandbox's pod reached sandpool's listener; apply "
                    "the NetworkPolicy in config/kubernetes to the namespace '%s', under a network plugin that "
                    "enforces it, or give the "
                    "profile 'ip_sockets: false'",
                    namespace);
    if (code == 0 && !is_hopeless(inside(state, "waiting")))
        return 0;
    tell(inside(state, code ? "terminated" : "waiting"), &why);
    return fail(error, SANDPOOL_E_ENGINE,
                "the pod's init container failed: %s; engine.kubernetes.warden_image must be this sandpool's own image",
                buffer_text(&why));
}

int status_judge(json_object *pod, bool is_scout, struct buffer *why, sandpool_error **error)
{
    json_object *init = inside(find(pod, "initContainerStatuses", "name", INIT_CONTAINER), "state");
    json_object *state = inside(status_of_container(pod), "state");
    json_object *end = inside(state, "terminated");
    buffer_truncate(why, 0);
    if (is_scout && json_member_integer(end, "exitCode", -1) == 0)
        return 1;
    if (!is_being_deleted(pod))
        TRY(judge_init(init, json_member_text(inside(pod, "metadata"), "namespace"), is_scout, error));
    if (end || is_being_deleted(pod) || text_equal(json_member_text(inside(pod, "status"), "phase"), "Failed")) {
        status_explain_end(pod, why);
        return fail(error, SANDPOOL_E_SANDBOX, "the pod ended as it started (%s); check the namespace's events",
                    why->size ? why->data : "it gives no reason");
    }
    /* The init container has then ended well: a pod's containers start no sooner. */
    if (!is_scout && inside(state, "running"))
        return 1;
    if (!tell(find(pod, "conditions", "type", "PodScheduled"), why))
        tell(inside(state, "waiting"), why);
    if (is_hopeless(inside(state, "waiting")))
        return fail(error, is_absent(buffer_text(why)) && !is_scout ? SANDPOOL_E_NOT_FOUND : SANDPOOL_E_ENGINE,
                    "the pod cannot start: %s; check the profile's image, and that the nodes can pull it",
                    buffer_text(why));
    return 0;
}
