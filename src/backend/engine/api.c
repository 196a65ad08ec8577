#include "backend/engine/api.h"

#include "base/text.h"

#include <stdarg.h>

/* No one version suits both Docker 20.10, which ends at 1.41, and Docker 29, which starts at 1.44. */
enum { OLDEST_MINOR = 41, NEWEST_MINOR = 44 };

const char *engine_name(const struct engine *engine)
{
    return engine->is_podman ? "Podman" : "Docker";
}

const char *engine_program(const struct engine *engine)
{
    return engine->is_podman ? "podman" : "docker";
}

static void use_certificate(CURL *curl, CURLoption option, const char *folder, const char *name)
{
    AUTO(buffer_free) struct buffer path = {0};
    buffer_printf(&path, "%s/%s", folder, name);
    /* The client's own pair is optional, as it is for Docker's client. */
    if (option == CURLOPT_CAINFO || access(buffer_text(&path), F_OK) == 0)
        curl_easy_setopt(curl, option, buffer_text(&path));
}

static CURL *new_handle(const struct engine *engine, const char *url)
{
    CURL *curl = http_handle(url, engine->cancel_fd);
    if (curl && *engine->socket)
        curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, engine->socket);
    if (curl && *engine->certificates) {
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
        use_certificate(curl, CURLOPT_CAINFO, engine->certificates, "ca.pem");
        use_certificate(curl, CURLOPT_SSLCERT, engine->certificates, "cert.pem");
        use_certificate(curl, CURLOPT_SSLKEY, engine->certificates, "key.pem");
    }
    return curl;
}

static int explain(const struct engine *engine, int result, sandpool_error **error)
{
    if (result != SANDPOOL_E_ENGINE || !error)
        return result;
    return fail(error, SANDPOOL_E_ENGINE,
                "cannot talk to the engine at %s: %s; check that Docker or Podman is running there%s%s",
                engine->address, sandpool_error_message(*error),
                *engine->certificates ? ", and ca.pem, cert.pem and key.pem in " : "", engine->certificates);
}

int api_call(const struct engine *engine, struct http_request request, struct http_reply *reply, sandpool_error **error,
             const char *path, ...)
{
    AUTO(buffer_free) struct buffer route = {0};
    AUTO(buffer_free) struct buffer url = {0};
    va_list arguments;
    va_start(arguments, path);
    buffer_vprintf(&route, path, arguments);
    va_end(arguments);
    buffer_append_text(&url, engine->origin);
    /* Podman's own routes have Podman's version numbers. */
    if (text_starts_with(buffer_text(&route), "/libpod/"))
        buffer_append_text(&url, "/v4.0.0");
    else if (engine->minor_version)
        buffer_printf(&url, "/v1.%d", engine->minor_version);
    buffer_append_text(&url, buffer_text(&route));
    AUTO(curl_easy_cleanup_p) CURL *curl = route.failed || url.failed ? NULL : new_handle(engine, url.data);
    return curl ? explain(engine, http_exchange(curl, &request, reply, error), error) : fail_memory(error);
}

int api_check(const struct engine *engine, const struct http_reply *reply, const char *action, sandpool_error **error)
{
    if (reply->status / 100 == 2)
        return 0;
    const char *words = reply->json ? json_member_text(reply->json, "message") : buffer_text(&reply->body);
    return fail(error, SANDPOOL_E_ENGINE, "%s could not %s: %.*s (HTTP %ld)", engine_name(engine), action,
                (int)strcspn(words, "\r\n"), words, reply->status);
}

int api_negotiate(struct engine *engine, sandpool_error **error)
{
    AUTO(http_reply_free) struct http_reply reply = {0};
    engine->minor_version = 0;
    TRY(api_call(engine, (struct http_request){"GET", .timeout_s = HTTP_CONNECT_TIMEOUT_S}, &reply, error, "/_ping"));
    const char *version = http_reply_header(&reply, "Api-Version");
    if (reply.status == 400 && strstr(buffer_text(&reply.body), "HTTPS"))
        return fail(error, SANDPOOL_E_ENGINE,
                    "the engine at %s expects TLS; set DOCKER_TLS_VERIFY=1 and DOCKER_CERT_PATH", engine->address);
    if (reply.status != 200 || !text_starts_with(version, "1."))
        return fail(
            error, SANDPOOL_E_ENGINE,
            "what answers at %s is not a working Docker or Podman (HTTP %ld, API version '%.15s'); check the address",
            engine->address, reply.status, version);
    engine->is_podman = *http_reply_header(&reply, "Libpod-Api-Version");
    long minor = strtol(version + 2, NULL, 10);
    if (minor < OLDEST_MINOR)
        return fail(error, SANDPOOL_E_ENGINE,
                    "%s at %s speaks API %.15s, which is too old; upgrade to Docker 20.10 or Podman 4.3 or newer",
                    engine_name(engine), engine->address, version);
    engine->minor_version = minor < NEWEST_MINOR ? (int)minor : NEWEST_MINOR;
    return 0;
}

int api_connect(const struct engine *engine, CURL **connection, sandpool_error **error)
{
    AUTO(curl_easy_cleanup_p) CURL *curl = new_handle(engine, engine->origin);
    if (!curl)
        return fail_memory(error);
    TRY(explain(engine, http_connect(curl, error), error));
    *connection = TAKE(curl);
    return 0;
}
