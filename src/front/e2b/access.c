#include "front/e2b/access.h"

#include "base/text.h"
#include "session/keyed.h"

enum { ID_LENGTH = sizeof(struct id) - 1, TOKEN_LENGTH = sizeof(struct session_token) - 1 };

struct search {
    struct call *call;
    const char *token;
    bool is_traffic;
    bool has_id; /* a session has the token's id, whatever its secret */
    struct tenant_name tenant;
};

static int refuse(struct call *call, const char *reason, sandpool_error **error)
{
    return call_refuse(call, MHD_HTTP_UNAUTHORIZED, "unauthorized", reason, error);
}

static bool accept_session(struct search *search, const struct keyed_facts *facts)
{
    memcpy(search->call->session, facts->id.text, sizeof facts->id.text);
    search->tenant = facts->tenant;
    return true;
}

static bool has_token(void *context, const struct keyed_facts *facts)
{
    struct search *search = context;
    const char *own = search->is_traffic ? facts->traffic.text : facts->access.text;
    search->has_id |= sodium_memcmp(own, search->token, ID_LENGTH) == 0;
    return sodium_memcmp(own, search->token, TOKEN_LENGTH) == 0 && accept_session(search, facts);
}

static int take_tenant(const struct search *search, sandpool_error **error)
{
    struct call *call = search->call;
    bool is_owners = !*search->tenant.text;
    call->tenant = is_owners ? NULL : config_tenant(call->config, search->tenant.text);
    return is_owners || call->tenant ? 0 : refuse(call, "the sandbox's tenant has been removed", error);
}

static int admit(struct call *call, const char *header, sandpool_error **error)
{
    struct search search = {call, call_header(call, header), .is_traffic = text_equal(header, E2B_TRAFFIC_HEADER)};
    const char *named = call_header(call, "E2b-Sandbox-Id");
    if (strspn(search.token, "0123456789abcdef") == TOKEN_LENGTH && !search.token[TOKEN_LENGTH] &&
        (!*named || (strlen(named) == ID_LENGTH && text_starts_with(search.token, named)))) {
        snprintf(call->session, sizeof call->session, "%.*s", ID_LENGTH, search.token);
        /* With peers, a store that is out of reach must not keep the call from the daemon that has the session. */
        int is_found =
            keyed_search_id(call->pool, call->session, has_token, &search, pool_has_peers(call->pool) ? NULL : error);
        if (is_found > 0 || (is_found < 0 && !pool_has_peers(call->pool)))
            return is_found < 0 ? is_found : take_tenant(&search, error);
        if (!search.has_id)
            return 1;
    }
    call->refusal = MHD_HTTP_UNAUTHORIZED;
    return fail_named(error, SANDPOOL_E_INVALID, "unauthorized",
                      "the header %s is missing, or is not this sandbox's token", header);
}

int e2b_admit_access(struct call *call, sandpool_error **error)
{
    return admit(call, "X-Access-Token", error);
}

int e2b_admit_traffic(struct call *call, sandpool_error **error)
{
    return admit(call, E2B_TRAFFIC_HEADER, error);
}

int e2b_admit_either(struct call *call, sandpool_error **error)
{
    return (*call_header(call, E2B_TRAFFIC_HEADER) ? e2b_admit_traffic : e2b_admit_access)(call, error);
}

/* The URL does not name its sandbox, so each one's token is tried. */
static bool has_signed(void *context, const struct keyed_facts *facts)
{
    enum { VARIANT = sodium_base64_VARIANT_ORIGINAL_NO_PADDING };
    struct search *search = context;
    const struct call *call = search->call;
    const char *expiry = call_parameter(call, "signature_expiration");
    AUTO(buffer_free) struct buffer text = {0};
    uint8_t hash[crypto_hash_sha256_BYTES];
    char signature[sodium_base64_ENCODED_LEN(sizeof hash, VARIANT)];
    buffer_printf(&text, "%s:%s:%s:%s%s%s", call_parameter(call, "path"),
                  text_equal(call->route->method, "GET") ? "read" : "write", call_parameter(call, "username"),
                  facts->access.text, *expiry ? ":" : "", expiry);
    crypto_hash_sha256(hash, (const uint8_t *)buffer_text(&text), text.size);
    sodium_bin2base64(signature, sizeof signature, hash, sizeof hash, VARIANT);
    return !text.failed && strlen(search->token) == strlen(signature) &&
           sodium_memcmp(signature, search->token, strlen(signature)) == 0 && accept_session(search, facts);
}

int e2b_admit_signature(struct call *call, sandpool_error **error)
{
    const char *signature = call_parameter(call, "signature");
    uint64_t expiry = UINT64_MAX;
    if (!*signature)
        return e2b_admit_access(call, error);
    if (call_number_parameter(call, "signature_expiration", &expiry, NULL) < 0 || expiry < (uint64_t)time(NULL))
        return refuse(call, "the signature has expired", error);
    /* The signed text has only colons between its parts, so a name with one could shift them. */
    bool is_sound = text_starts_with(signature, "v1_") && !strchr(call_parameter(call, "username"), ':') &&
                    strlen(call_parameter(call, "path")) < PATH_MAX;
    struct search search = {call, .token = is_sound ? signature + strlen("v1_") : ""};
    return is_sound && keyed_search(call->pool, has_signed, &search)
               ? take_tenant(&search, error)
               : refuse(call, "the signature is wrong, or its sandbox has ended", error);
}

static bool note_profile(void *context, const struct keyed_facts *facts)
{
    struct visit *visit = context;
    snprintf(visit->home, sizeof visit->home, "%s", facts->profile->workspace);
    visit->longest_cell_ms = facts->profile->limits.max_timeout;
    visit->longest_process_ms = facts->profile->session.max_process_time;
    visit->has_ports_by_host = facts->profile->session.ports_by_host;
    visit->is_asleep = facts->paused_ms && !facts->rules.resumes_on_request;
    return true;
}

static int check_user(struct call *call, sandpool_error **error)
{
    const char *authorization = call_header(call, MHD_HTTP_HEADER_AUTHORIZATION);
    AUTO(buffer_free) struct buffer name = {0};
    if (strncasecmp(authorization, "Basic ", 6) == 0)
        text_decode_base64(authorization + 6, strlen(authorization + 6), &name);
    else
        buffer_append_text(&name, call_parameter(call, "username"));
    buffer_truncate(&name, strcspn(buffer_text(&name), ":"));
    return name.size == 0 || text_equal(name.data, "user")
               ? 0
               : refuse(call, "a sandbox has no root and no user but 'user'; leave the user out", error);
}

int visit_begin(struct call *call, struct visit *visit, sandpool_error **error)
{
    visit->caller = call_caller(call);
    /* What a sandbox's own server is told is its own affair. */
    TRY(call->route->takes ? 0 : check_user(call, error));
    return keyed_describe(&visit->caller, note_profile, visit, error);
}

int visit_resolve(const struct visit *visit, const char *given, struct buffer *path, sandpool_error **error)
{
    if (*given == '~' && given[1] && given[1] != '/')
        return fail(error, SANDPOOL_E_INVALID, "'%.200s' names another user's home; write ~/ or ./ before it", given);
    buffer_append_text(path, *given == '/' ? "" : visit->home);
    given += *given == '~';
    for (size_t length = 0; *(given += strspn(given, "/")); given += length) {
        length = strcspn(given, "/");
        const char *last_slash = strrchr(buffer_text(path), '/');
        if (length == 2 && text_starts_with(given, ".."))
            buffer_truncate(path, last_slash ? (size_t)(last_slash - path->data) : 0);
        else if (length > 1 || *given != '.')
            buffer_printf(path, "/%.*s", (int)length, given);
        if (path->size >= PATH_MAX)
            return fail(error, SANDPOOL_E_INVALID, "a path may have at most %d bytes", PATH_MAX - 1);
    }
    buffer_append_text(path, path->size ? "" : "/");
    return path->failed ? fail_memory(error) : 0;
}

int visit_read_path(const struct visit *visit, json_object *message, const char *key, struct buffer *path,
                    sandpool_error **error)
{
    const char *given = NULL;
    TRY(body_name(message, key, &given, error));
    return visit_resolve(visit, given ? given : "", path, error);
}
