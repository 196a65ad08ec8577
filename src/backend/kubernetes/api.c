#include "backend/kubernetes/api.h"

#include "base/text.h"

#define PODS "/api/v1/namespaces/%s/pods%s"

static int explain(struct api api, int result, sandpool_error **error)
{
    if (result != SANDPOOL_E_ENGINE || !error)
        return result;
    return fail(error, SANDPOOL_E_ENGINE,
                "cannot talk to the Kubernetes API server at %s: %s; check that it is running",
                api.cluster->access.said.server, sandpool_error_message(*error));
}

static int call(struct api api, const char *path, struct http_request request, struct http_reply *reply,
                sandpool_error **error)
{
    AUTO(curl_easy_cleanup_p) CURL *curl = NULL;
    AUTO(buffer_free) struct buffer header = {0};
    TRY(access_handle(&api.cluster->access, path, api.cancel_fd, &curl, &header, error));
    request.headers = (const char *[]){header.data, NULL};
    TRY(explain(api, http_exchange(curl, &request, reply, error), error));
    if (reply->status == 401)
        access_forget_token(&api.cluster->access);
    return 0;
}

int pods_call(struct api api, struct http_request request, struct http_reply *reply, sandpool_error **error,
              const char *path, ...)
{
    AUTO(buffer_free) struct buffer whole = {0};
    buffer_printf(&whole, PODS, api.cluster->namespace, "");
    va_list arguments;
    va_start(arguments, path);
    buffer_vprintf(&whole, path, arguments);
    va_end(arguments);
    return whole.failed ? fail_memory(error) : call(api, whole.data, request, reply, error);
}

int cluster_check(struct api api, const struct http_reply *reply, const char *action, sandpool_error **error)
{
    if (reply->status / 100 == 2)
        return 0;
    const char *words = reply->json ? json_member_text(reply->json, "message") : buffer_text(&reply->body);
    bool is_quota = reply->status == 403 && strstr(words, "exceeded quota");
    const char *remedy = is_quota               ? "raise the quota, or lower server.max_sandboxes"
                         : reply->status == 401 ? "renew the credentials"
                         : reply->status == 404 && text_starts_with(words, "namespaces ")
                             ? "create it, or set engine.kubernetes.namespace"
                         : strstr(words, "cannot ") && reply->status == 403 ? "grant the role in config/kubernetes"
                                                                            : "check the cluster and the profile";
    return fail(error, is_quota ? SANDPOOL_E_BUSY : SANDPOOL_E_ENGINE,
                "Kubernetes could not %s in the namespace '%s': %.*s (HTTP %ld); %s", action, api.cluster->namespace,
                (int)strcspn(words, "\r\n"), words, reply->status, remedy);
}

int cluster_version(struct api api, struct buffer *version, sandpool_error **error)
{
    AUTO(http_reply_free) struct http_reply reply = {0};
    TRY(call(api, "/version", (struct http_request){.method = "GET"}, &reply, error));
    TRY(cluster_check(api, &reply, "tell its version", error));
    buffer_printf(version, "%.40s", json_member_text(reply.json, "gitVersion"));
    return 0;
}

int pods_connect(struct api api, const char *path, CURL **connection, struct buffer *request, sandpool_error **error)
{
    AUTO(curl_easy_cleanup_p) CURL *curl = NULL;
    AUTO(buffer_free) struct buffer header = {0};
    TRY(access_handle(&api.cluster->access, "/", api.cancel_fd, &curl, &header, error));
    TRY(explain(api, http_connect(curl, error), error));
    /* Some servers stand under a path of a gateway. */
    const char *host = strstr(api.cluster->access.said.server, "//") + 2;
    const char *prefix = host + strcspn(host, "/");
    size_t length = strlen(prefix);
    buffer_printf(request, "GET %.*s" PODS " HTTP/1.1\r\nHost: %.*s\r\n%s%s",
                  (int)(length - (length && prefix[length - 1] == '/')), prefix, api.cluster->namespace, path,
                  (int)(prefix - host), host, buffer_text(&header), header.size ? "\r\n" : "");
    *connection = TAKE(curl);
    return 0;
}

int cluster_own_address(struct api api, struct buffer *address, sandpool_error **error)
{
    AUTO(curl_easy_cleanup_p) CURL *curl = NULL;
    AUTO(buffer_free) struct buffer unused = {0};
    const char *own = NULL;
    TRY(pods_connect(api, "", &curl, &unused, error));
    curl_easy_getinfo(curl, CURLINFO_LOCAL_IP, &own);
    buffer_append_text(address, own ? own : "");
    return address->failed ? fail_memory(error) : 0;
}
