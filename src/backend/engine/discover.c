#include "backend/engine/discover.h"

#include "base/environment.h"
#include "base/text.h"

#include <strings.h>

static int use_socket(const char *path, struct engine *engine, sandpool_error **error)
{
    if (strlen(path) >= sizeof engine->socket)
        return fail(error, SANDPOOL_E_INVALID, "the socket path %s is longer than %zu bytes, which Linux cannot use",
                    path, sizeof engine->socket - 1);
    if (access(path, W_OK) < 0 && errno == EACCES)
        return fail(
            error, SANDPOOL_E_ENGINE,
            "no permission to use the engine's socket %s; join the group that owns it "
            "(sudo usermod -aG docker USER, for the user with id %u; then log in again, or restart the service), "
            "or use rootless Podman",
            path, getuid());
    *engine = (struct engine){.origin = "http://localhost", .cancel_fd = engine->cancel_fd};
    snprintf(engine->socket, sizeof engine->socket, "%s", path);
    snprintf(engine->address, sizeof engine->address, "unix://%s", path);
    return api_negotiate(engine, error);
}

/* As for Docker's client, any value of the variables turns TLS on. Unlike it, we always verify. */
static int use_tcp(const struct engine_settings *settings, const char *authority, bool tls, struct engine *engine,
                   sandpool_error **error)
{
    AUTO(buffer_free) struct buffer folder = {0};
    if (environment_value("DOCKER_TLS_VERIFY") || environment_value("DOCKER_TLS"))
        user_folder("DOCKER_CERT_PATH", ".docker", &folder);
    else if (tls && environment_value("DOCKER_CERT_PATH"))
        buffer_append_text(&folder, environment_value("DOCKER_CERT_PATH"));
    else if (settings->certificates)
        buffer_append_text(&folder, settings->certificates);
    tls = tls || folder.size > 0 || environment_value("DOCKER_TLS_VERIFY") || environment_value("DOCKER_TLS");

    int length = (int)strcspn(authority, "/");
    const char *colon = memrchr(authority, ':', (size_t)length);
    bool has_port = colon && !strchr(colon, ']');
    *engine = (struct engine){.cancel_fd = engine->cancel_fd};
    snprintf(engine->address, sizeof engine->address, "%s", settings->host);
    snprintf(engine->certificates, sizeof engine->certificates, "%s", buffer_text(&folder));
    snprintf(engine->origin, sizeof engine->origin, "%s://%.*s%s", tls ? "https" : "http", length, authority,
             has_port ? ""
             : tls    ? ":2376"
                      : ":2375");
    return api_negotiate(engine, error);
}

static const char *after_scheme(const char *host, const char *scheme)
{
    return strncasecmp(host, scheme, strlen(scheme)) == 0 ? host + strlen(scheme) : NULL;
}

static int use_host(const struct engine_settings *settings, struct engine *engine, sandpool_error **error)
{
    const char *host = settings->host;
    const char *rest = NULL;
    if ((rest = after_scheme(host, "unix://")) || (rest = after_scheme(host, "unix:")) || *(rest = host) == '/')
        return use_socket(rest, engine, error);
    if ((rest = after_scheme(host, "tcp://")) || (rest = after_scheme(host, "http://")))
        return use_tcp(settings, rest, false, engine, error);
    if ((rest = after_scheme(host, "https://")))
        return use_tcp(settings, rest, true, engine, error);
    if (after_scheme(host, "ssh://"))
        return fail(
            error, SANDPOOL_E_INVALID,
            "ssh:// is not supported; forward the socket with 'ssh -L /tmp/engine.sock:/var/run/docker.sock HOST' "
            "and use unix:///tmp/engine.sock");
    return fail(error, SANDPOOL_E_INVALID, "'%.200s' is not unix:///PATH, tcp://HOST:PORT or https://HOST:PORT", host);
}

/* Each path is ended by a NUL. */
static void list_sockets(const struct engine_settings *settings, struct buffer *paths)
{
    for (size_t i = 0; i < settings->sockets.count; i++)
        buffer_printf(paths, "%s%c", settings->sockets.items[i], 0);
    if (settings->sockets.items)
        return;
    char usual[32];
    snprintf(usual, sizeof usual, "/run/user/%u", getuid());
    const char *runtime = environment_value("XDG_RUNTIME_DIR") ? environment_value("XDG_RUNTIME_DIR") : usual;
    buffer_printf(paths, "/var/run/docker.sock%c%s/docker.sock%c%s/podman/podman.sock%c", 0, runtime, 0, runtime, 0);
    if (getuid() == 0 || access("/run/podman/podman.sock", F_OK) == 0)
        buffer_printf(paths, "/run/podman/podman.sock%c", 0);
}

static int search(const struct engine_settings *settings, struct engine *engine, struct service **service,
                  sandpool_error **error)
{
    AUTO(buffer_free) struct buffer paths = {0};
    AUTO(buffer_free) struct buffer tried = {0};
    AUTO(sandpool_error_free_p) sandpool_error *first = NULL;
    list_sockets(settings, &paths);
    for (size_t at = 0; at < paths.size; at += strlen(paths.data + at) + 1) {
        const char *path = paths.data + at;
        buffer_append_listed(&tried, path);
        if ((access(path, F_OK) == 0 || errno == EACCES) && use_socket(path, engine, first ? NULL : &first) == 0)
            return 0;
    }
    TRY(service_start(engine->cancel_fd, service, error));
    if (*service)
        return use_socket(service_socket(*service), engine, error);
    if (first)
        return fail_with(error, &first);
    return fail(
        error, SANDPOOL_E_ENGINE,
        "found no container engine: no socket (%s) and no podman program; install Docker or Podman, or set DOCKER_HOST",
        tried.size ? tried.data : "engine.sockets is empty");
}

int engine_discover(const struct engine_settings *settings, struct engine *engine, struct service **service,
                    sandpool_error **error)
{
    if (!settings->host)
        return search(settings, engine, service, error);
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    if (use_host(settings, engine, &cause) < 0)
        return fail(error, sandpool_error_code(cause), "%s: %s", settings->host_origin, sandpool_error_message(cause));
    return 0;
}
