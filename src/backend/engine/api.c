#include "backend/engine/api.h"

#include "base/text.h"

#include <pthread.h>
#include <stdarg.h>
#include <strings.h>

enum {
    /* No one version suits both Docker 20.10, which ends at 1.41, and Docker 29, which starts at 1.44. */
    OLDEST_MINOR = 41,
    NEWEST_MINOR = 44,
    CONNECT_TIMEOUT_S = 10,
    USUAL_TIMEOUT_S = 120,
    STALL_TIMEOUT_S = 600,
    MAX_BODY = 8 << 20,
};

DEFINE_RELEASE(struct curl_slist, curl_slist_free_all)

struct exchange {
    CURL *curl;
    const struct api_request *request;
    struct api_reply *reply;
};

const char *engine_name(const struct engine *engine)
{
    return engine->is_podman ? "Podman" : "Docker";
}

const char *engine_program(const struct engine *engine)
{
    return engine->is_podman ? "podman" : "docker";
}

void api_reply_free(struct api_reply *reply)
{
    buffer_free(&reply->body);
    json_object_put(reply->json);
    *reply = (struct api_reply){0};
}

/* A child of the program that inherited a warden's stream would keep that warden alive. */
static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *address)
{
    (void)context, (void)purpose;
    return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

static int on_progress(void *engine, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
    (void)a, (void)b, (void)c, (void)d;
    return is_cancelled(((const struct engine *)engine)->cancel_fd);
}

static void use_certificate(CURL *curl, CURLoption option, const char *folder, const char *name)
{
    AUTO(buffer_free) struct buffer path = {0};
    buffer_printf(&path, "%s/%s", folder, name);
    /* The client's own pair is optional, as it is for Docker's client. */
    if (option == CURLOPT_CAINFO || access(buffer_text(&path), F_OK) == 0)
        curl_easy_setopt(curl, option, buffer_text(&path));
}

static void start_curl(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

static CURL *new_handle(const struct engine *engine, const char *url)
{
    static pthread_once_t started = PTHREAD_ONCE_INIT;
    pthread_once(&started, start_curl);
    CURL *curl = curl_easy_init();
    if (!curl)
        return NULL;
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_S);
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, engine);
    if (*engine->socket)
        curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, engine->socket);
    else
        curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    if (*engine->certificates) {
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
        use_certificate(curl, CURLOPT_CAINFO, engine->certificates, "ca.pem");
        use_certificate(curl, CURLOPT_SSLCERT, engine->certificates, "cert.pem");
        use_certificate(curl, CURLOPT_SSLKEY, engine->certificates, "key.pem");
    }
    return curl;
}

static int perform(const struct engine *engine, CURL *curl, sandpool_error **error)
{
    char detail[CURL_ERROR_SIZE] = "";
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);
    CURLcode code = curl_easy_perform(curl);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
    if (code == CURLE_OK)
        return 0;
    if (code == CURLE_ABORTED_BY_CALLBACK)
        return fail_cancelled(error);
    const char *reason = code == CURLE_WRITE_ERROR       ? "its reply is too large"
                         : code == CURLE_COULDNT_CONNECT ? "nothing listens there"
                         : *detail                       ? detail
                                                         : curl_easy_strerror(code);
    return fail(error, SANDPOOL_E_ENGINE,
                "cannot talk to the engine at %s: %s; check that Docker or Podman is running there%s%s",
                engine->address, reason, *engine->certificates ? ", and ca.pem, cert.pem and key.pem in " : "",
                engine->certificates);
}

static size_t on_body(char *bytes, size_t one, size_t size, void *context)
{
    (void)one;
    struct exchange *exchange = context;
    curl_easy_getinfo(exchange->curl, CURLINFO_RESPONSE_CODE, &exchange->reply->status);
    if (exchange->request->receive && exchange->reply->status / 100 == 2) {
        exchange->request->receive(exchange->request->context, bytes, size);
        return size;
    }
    buffer_append(&exchange->reply->body, bytes, size);
    return exchange->reply->body.failed || exchange->reply->body.size > MAX_BODY ? 0 : size;
}

static size_t on_header(char *bytes, size_t one, size_t size, void *context)
{
    (void)one;
    struct api_reply *reply = context;
    char line[64] = "";
    memcpy(line, bytes, size < sizeof line ? size : sizeof line - 1);
    char *value = line + strcspn(line, ":");
    if (*value)
        *value++ = '\0';
    value += strspn(value, " ");
    if (strcasecmp(line, "Api-Version") == 0)
        snprintf(reply->api_version, sizeof reply->api_version, "%.*s", (int)strcspn(value, "\r\n"), value);
    reply->from_podman |= strcasecmp(line, "Libpod-Api-Version") == 0;
    return size;
}

static void set_time_limits(CURL *curl, const struct api_request *request)
{
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, (long)request->must_finish);
    if (!request->receive) {
        curl_easy_setopt(curl, CURLOPT_TIMEOUT, request->timeout_s ? request->timeout_s : USUAL_TIMEOUT_S);
        return;
    }
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)STALL_TIMEOUT_S);
}

static int exchange_at(const struct engine *engine, const char *url, const struct api_request *request,
                       struct api_reply *reply, sandpool_error **error)
{
    char content_type[64];
    snprintf(content_type, sizeof content_type, "Content-Type: %s",
             request->content_type ? request->content_type : "application/json");
    AUTO(curl_slist_free_all_p) struct curl_slist *headers = curl_slist_append(NULL, "Expect:");
    AUTO(curl_easy_cleanup_p) CURL *curl = new_handle(engine, url);
    if (!curl || !headers || !curl_slist_append(headers, content_type) ||
        (request->header && !curl_slist_append(headers, request->header)))
        return fail_memory(error);
    struct exchange exchange = {curl, request, reply};
    if (request->body || text_equal(request->method, "POST")) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->body ? buffer_text(request->body) : "");
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)(request->body ? request->body->size : 0));
    }
    if (text_equal(request->method, "HEAD"))
        curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &exchange);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, reply);
    set_time_limits(curl, request);
    TRY(perform(engine, curl, error));
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply->status);
    reply->json = json_tokener_parse(buffer_text(&reply->body));
    return 0;
}

int api_call(const struct engine *engine, struct api_request request, struct api_reply *reply, sandpool_error **error,
             const char *path, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, path);
    AUTO(free_p) char *filled = vasprintf(&text, path, arguments) < 0 ? NULL : text;
    va_end(arguments);
    if (!filled)
        return fail_memory(error);
    AUTO(buffer_free) struct buffer url = {0};
    buffer_append_text(&url, engine->origin);
    /* Podman's own routes have Podman's version numbers. */
    if (text_starts_with(filled, "/libpod/"))
        buffer_append_text(&url, "/v4.0.0");
    else if (engine->minor_version)
        buffer_printf(&url, "/v1.%d", engine->minor_version);
    buffer_append_text(&url, filled);
    api_reply_free(reply);
    return url.failed ? fail_memory(error) : exchange_at(engine, url.data, &request, reply, error);
}

int api_check(const struct engine *engine, const struct api_reply *reply, const char *action, sandpool_error **error)
{
    if (reply->status / 100 == 2)
        return 0;
    const char *words = reply->json ? json_member_text(reply->json, "message") : buffer_text(&reply->body);
    return fail(error, SANDPOOL_E_ENGINE, "%s could not %s: %.*s (HTTP %ld)", engine_name(engine), action,
                (int)strcspn(words, "\r\n"), words, reply->status);
}

int api_negotiate(struct engine *engine, sandpool_error **error)
{
    AUTO(api_reply_free) struct api_reply reply = {0};
    engine->minor_version = 0;
    TRY(api_call(engine, (struct api_request){"GET", .timeout_s = CONNECT_TIMEOUT_S}, &reply, error, "/_ping"));
    if (reply.status == 400 && strstr(buffer_text(&reply.body), "HTTPS"))
        return fail(error, SANDPOOL_E_ENGINE,
                    "the engine at %s expects TLS; set DOCKER_TLS_VERIFY=1 and DOCKER_CERT_PATH", engine->address);
    if (reply.status != 200 || !text_starts_with(reply.api_version, "1."))
        return fail(
            error, SANDPOOL_E_ENGINE,
            "what answers at %s is not a working Docker or Podman (HTTP %ld, API version '%s'); check the address",
            engine->address, reply.status, reply.api_version);
    engine->is_podman = reply.from_podman;
    long minor = strtol(reply.api_version + 2, NULL, 10);
    if (minor < OLDEST_MINOR)
        return fail(error, SANDPOOL_E_ENGINE,
                    "%s at %s speaks API %s, which is too old; upgrade to Docker 20.10 or Podman 4.3 or newer",
                    engine_name(engine), engine->address, reply.api_version);
    engine->minor_version = minor < NEWEST_MINOR ? (int)minor : NEWEST_MINOR;
    return 0;
}

int api_connect(const struct engine *engine, CURL **connection, sandpool_error **error)
{
    AUTO(curl_easy_cleanup_p) CURL *curl = new_handle(engine, engine->origin);
    if (!curl)
        return fail_memory(error);
    curl_easy_setopt(curl, CURLOPT_CONNECT_ONLY, 1L);
    TRY(perform(engine, curl, error));
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 1L);
    *connection = TAKE(curl);
    return 0;
}
