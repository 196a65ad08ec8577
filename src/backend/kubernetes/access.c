#include "backend/kubernetes/access.h"

#include "base/environment.h"
#include "base/lock.h"
#include "base/process.h"
#include "base/text.h"

#define ACCOUNT "/var/run/secrets/kubernetes.io/serviceaccount/"

enum { LONGEST_TOKEN = 64 << 10, PLUGIN_TIMEOUT_MS = 60000, RENEW_AHEAD_S = 60 };

static int use_service_account(struct access *access, sandpool_error **error)
{
    const char *host = environment_value("KUBERNETES_SERVICE_HOST");
    const char *port = environment_value("KUBERNETES_SERVICE_PORT");
    AUTO(buffer_free) struct buffer server = {0};
    AUTO(buffer_free) struct buffer namespace = {0};
    if ((errno = -buffer_read_file(&namespace, ACCOUNT "namespace", LONGEST_TOKEN)))
        return fail_errno(error, "this pod needs its service account's token mounted; cannot read " ACCOUNT);
    text_trim(&namespace);
    buffer_printf(&server, strchr(host, ':') ? "https://[%s]:%s" : "https://%s:%s", host, port ? port : "443");
    access->said.authority_file = ACCOUNT "ca.crt";
    access->said.token_file = ACCOUNT "token";
    access->said.server = arena_text(&access->said.arena, buffer_text(&server));
    access->said.namespace = access->own_namespace = arena_text(&access->said.arena, buffer_text(&namespace));
    return access->said.server && access->said.namespace ? 0 : fail_memory(error);
}

static int decode(const char *base64, struct pem_file *file, const char **path, sandpool_error **error)
{
    if (!base64)
        return 0;
    AUTO(buffer_free) struct buffer pem = {0};
    if (!text_decode_base64(base64, strlen(base64), &pem))
        return fail(error, SANDPOOL_E_INVALID, "a certificate or key in the kubeconfig is not valid base64");
    *path = file->path;
    return pem_file_make(file, pem.data, pem.size, error);
}

int access_open(struct access *access, const char *kubeconfig, sandpool_error **error)
{
    *access = (struct access){.lock = PTHREAD_MUTEX_INITIALIZER};
    struct kubeconfig *said = &access->said;
    AUTO(buffer_free) struct buffer usual = {0};
    kubeconfig = kubeconfig ? kubeconfig : environment_value("KUBECONFIG");
    if (!kubeconfig && environment_value("KUBERNETES_SERVICE_HOST"))
        return use_service_account(access, error);
    if (!kubeconfig && !user_folder("", ".kube/config", &usual))
        return fail(error, SANDPOOL_E_INVALID, "there is no cluster to use; set engine.kubernetes.kubeconfig");
    TRY(kubeconfig_load(kubeconfig ? kubeconfig : buffer_text(&usual), said, error));
    if (!text_starts_with(said->server, "https://"))
        return fail(error, SANDPOOL_E_INVALID, "the kubeconfig's server '%.200s' must start with https://",
                    said->server);
    TRY(decode(said->authority_data, &access->authority, &said->authority_file, error));
    TRY(decode(said->certificate_data, &access->certificate, &said->certificate_file, error));
    return decode(said->key_data, &access->key, &said->key_file, error);
}

void access_close(struct access *access)
{
    kubeconfig_free(&access->said);
    pem_file_free(&access->authority);
    pem_file_free(&access->certificate);
    pem_file_free(&access->key);
    buffer_free(&access->token);
}

static int ask_plugin(struct access *access, int cancel_fd, sandpool_error **error)
{
    AUTO(buffer_free) struct buffer output = {0};
    const struct errand errand = {access->said.plugin, .timeout_ms = PLUGIN_TIMEOUT_MS, .cancel_fd = cancel_fd};
    buffer_free(&access->token);
    int code = process_run(&errand, &output, error);
    TRY(code);
    AUTO(json_object_put_p) json_object *credential = json_tokener_parse(buffer_text(&output));
    json_object *status = json_member(credential, "status", json_type_object);
    if (code != 0 || !*json_member_text(status, "token"))
        return fail(error, SANDPOOL_E_ENGINE,
                    "the kubeconfig's 'exec' command gave no token, and exited with %d; check that it is on the PATH, "
                    "and log in with kubectl",
                    code);
    buffer_append_text(&access->token, json_member_text(status, "token"));
    access->token_expires = json_member_time(status, "expirationTimestamp");
    return 0;
}

static int get_token(struct access *access, int cancel_fd, struct buffer *token, sandpool_error **error)
{
    /* Each time, since the kubelet replaces it. */
    if (access->said.token_file)
        return (errno = -buffer_read_file(token, access->said.token_file, LONGEST_TOKEN))
                   ? fail_errno(error, "cannot read the token %s", access->said.token_file)
                   : 0;
    HOLD(&access->lock);
    bool is_due =
        access->token.size == 0 || (access->token_expires && time(NULL) > access->token_expires - RENEW_AHEAD_S);
    if (!access->said.token && access->said.plugin && is_due)
        TRY(ask_plugin(access, cancel_fd, error));
    buffer_append_text(token, access->said.token ? access->said.token : buffer_text(&access->token));
    return 0;
}

void access_forget_token(struct access *access)
{
    HOLD(&access->lock);
    buffer_free(&access->token);
}

int access_handle(struct access *access, const char *path, int cancel_fd, CURL **curl, struct buffer *header,
                  sandpool_error **error)
{
    const struct kubeconfig *said = &access->said;
    AUTO(buffer_free) struct buffer token = {0};
    AUTO(buffer_free) struct buffer url = {0};
    TRY(get_token(access, cancel_fd, &token, error));
    text_trim(&token);
    if (strpbrk(buffer_text(&token), "\r\n"))
        return fail(error, SANDPOOL_E_INVALID, "the token for the API server has more than one line");
    if (token.size)
        buffer_printf(header, "Authorization: Bearer %s", token.data);
    buffer_printf(&url, "%s%s", said->server, path + (said->server[strlen(said->server) - 1] == '/'));
    if (token.failed || header->failed || url.failed || !(*curl = http_handle(url.data, cancel_fd)))
        return fail_memory(error);
    if (said->authority_file) {
        curl_easy_setopt(*curl, CURLOPT_CAPATH, NULL);
        curl_easy_setopt(*curl, CURLOPT_CAINFO, said->authority_file);
    }
    curl_easy_setopt(*curl, CURLOPT_SSLCERT, said->certificate_file);
    curl_easy_setopt(*curl, CURLOPT_SSLKEY, said->key_file);
    return 0;
}
