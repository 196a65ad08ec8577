/* A profile's `offload` and `overflow`. */
#include "base/text.h"
#include "base/units.h"
#include "config/schema.h"

#include <strings.h>

static const char *const providers[] = {
    [PROVIDER_NONE] = "none", [PROVIDER_AZURE] = "azure", [PROVIDER_LAMBDA] = "lambda", NULL};

const char *provider_name(int provider)
{
    return provider ? providers[provider] : NULL;
}

/* Azure ends an execution after 220 s, and Lambda an invocation after 900. Our helper there needs some of that. */
int64_t provider_longest_ms(const struct profile *profile)
{
    static const int64_t longest[] = {
        [PROVIDER_NONE] = INT64_MAX, [PROVIDER_AZURE] = 210000, [PROVIDER_LAMBDA] = 890000};
    return longest[profile->offload.provider];
}

bool is_function_name(const char *text)
{
    return *text && strlen(text) <= 64 && !text[strspn(text, NAME_LETTERS "-")];
}

/* Tokens and code go there. */
static bool is_endpoint(const char *url)
{
    bool is_plain = text_starts_with(url, "http://");
    if (!is_plain && !text_starts_with(url, "https://"))
        return false;
    const char *host = strchr(url, '/') + 2;
    struct endpoint endpoint;
    return !host[strspn(host, NAME_LETTERS ".-:[]/()%")] && endpoint_parse(host, strcspn(host, "/"), &endpoint) &&
           (!is_plain || is_loopback_host(endpoint.host));
}

static int read_endpoint(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    const char *url = NULL;
    TRY(node_text(reader, node, field->name, &url));
    /* The message does not repeat it, since a secret may have been put there. */
    if (!is_endpoint(url))
        return reader_fail(reader, node,
                           "%s: write https://HOST or https://HOST/PATH, with no user and no query; http:// is only "
                           "for a loopback address",
                           field->name);
    size_t size = strlen(url);
    while (url[size - 1] == '/')
        size--;
    *(const char **)target = arena_sized_text(&reader->config->arena, url, size);
    return *(const char **)target ? 0 : fail_memory(reader->error);
}

static const struct text_rule word_rule = {is_function_name, "up to 64 letters, digits, hyphens and underscores"};
static const struct text_rule region_rule = {is_dns_label, "a region, such as eu-west-1"};
static const struct text_rule directory_rule = {is_host_name, "the id or the domain of a Microsoft Entra tenant"};

const struct field offload_fields[] = {
    {"provider", read_choice, IN(offload_settings, provider), .detail = providers},
    {"trust_provider", read_bool, IN(offload_settings, is_trusted)},
    {"endpoint", read_endpoint, IN(offload_settings, endpoint)},
    {"identity_endpoint", read_endpoint, IN(offload_settings, identity_endpoint)},
    {"token_command", read_command, IN(offload_settings, token_command)},
    {"directory_id", read_text, IN(offload_settings, directory_id), .detail = &directory_rule},
    {"client_id", read_text, IN(offload_settings, client_id), .detail = &word_rule},
    {"client_secret_file", read_host_path, IN(offload_settings, client_secret_file)},
    {"function", read_text, IN(offload_settings, function), .detail = &word_rule},
    {"region", read_text, IN(offload_settings, region), .detail = &region_rule},
    {"aws_profile", read_text, IN(offload_settings, aws_profile)},
    {"client_secret", read_misplaced, .detail = "put it in a file, and name that in 'client_secret_file'"},
    {"tenant_id", read_misplaced, .detail = "give Microsoft Entra's tenant as 'directory_id'"},
    {0},
};

/* With its provider forgotten, the code would run on this host. */
int read_offload(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    TRY(read_mapping(reader, node, field, target));
    const yaml_node_t *provider = node_member(reader, node, "provider");
    if (!((struct offload_settings *)target)->provider && (!provider || node_is_null(provider)))
        return reader_fail(reader, node, "offload needs 'provider', which is azure, lambda or none");
    return 0;
}

int read_overflow(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    const char **name = target;
    TRY(read_text(reader, node, &(struct field){field->name, .detail = &name_rule}, name));
    if (strcasecmp(*name, "none") == 0)
        *name = NULL;
    return 0;
}

/* What is wrong, as the rest of a sentence about the profile; NULL for nothing. */
static const char *fault_of_settings(const struct offload_settings *offload)
{
    if (!offload->is_trusted)
        return "sends code to a provider whose walls sandpool cannot prove; accept that with 'trust_provider: true' "
               "under 'offload'";
    if (offload->provider == PROVIDER_LAMBDA)
        return offload->function && offload->region ? NULL : "needs 'function' and 'region' under 'offload'";
    if (!offload->endpoint)
        return "needs the session pool's management endpoint as 'endpoint' under 'offload'";
    if (offload->client_secret_file && offload->token_command.count)
        return "has both 'client_secret_file' and 'token_command'; keep one";
    if (offload->client_secret_file ? !offload->directory_id || !offload->client_id : offload->directory_id != NULL)
        return "needs all of 'directory_id', 'client_id' and 'client_secret_file' to sign in with a secret";
    return NULL;
}

/* The setting that the provider cannot uphold, or NULL. */
static const char *wall_that_falls(const struct profile *profile)
{
    return profile->mount_count                                                  ? "mounts"
           : profile->egress.count                                               ? "egress"
           : profile->tmpfs_count                                                ? "tmpfs"
           : !profile->exec                                                      ? "exec: false"
           : !profile->ip_sockets && profile->offload.provider == PROVIDER_AZURE ? "ip_sockets: false"
                                                                                 : NULL;
}

static int fit_to_provider(struct reader *reader, const yaml_node_t *node, struct profile *profile)
{
    const char *wall = wall_that_falls(profile);
    if (wall)
        return reader_fail(reader, node,
                           "profile '%s' has '%s', which cannot hold on %s; take that out, or keep its "
                           "runs on this host",
                           profile->name, wall, provider_name(profile->offload.provider));
    if (profile->limits.timeout > provider_longest_ms(profile))
        return reader_fail(reader, node, "profile '%s' has a limits.timeout above the %s that a block may take on %s",
                           profile->name, show_duration(provider_longest_ms(profile)).text,
                           provider_name(profile->offload.provider));
    profile->workspace = profile->offload.provider == PROVIDER_AZURE ? AZURE_WORKSPACE : LAMBDA_WORKSPACE;
    profile->pool.min = 0;
    profile->overflow = NULL;
    profile->spilled = NULL;
    return 0;
}

int offload_settle(struct reader *reader, const yaml_node_t *key, struct profile *profile)
{
    const char *fault = fault_of_settings(&profile->offload);
    if (fault)
        return reader_fail(reader, key, "profile '%s' %s", profile->name, fault);
    if (profile->session.durable == DURABLE_ALWAYS)
        return reader_fail(reader, key, "profile '%s' has durable sessions, which a provider cannot keep",
                           profile->name);
    profile->offload.counted_as = profile->name;
    return fit_to_provider(reader, key, profile);
}

/* Only the place comes from the other profile, so a full queue is no way round this one's policy or limits. */
static int link_overflow(struct reader *reader, const yaml_node_t *node, struct profile *profile)
{
    const struct profile *other = NULL;
    if (config_need_profile(reader->config, profile->overflow, &other, NULL) < 0 || !other->offload.provider)
        return reader_fail(reader, node,
                           "the overflow of profile '%s' must name a profile that has 'offload', and "
                           "'%s' is none",
                           profile->name, profile->overflow);
    struct profile *spilled = arena_alloc(&reader->config->arena, sizeof *spilled);
    if (!spilled)
        return fail_memory(reader->error);
    *spilled = *profile;
    spilled->offload = other->offload;
    profile->spilled = spilled;
    return fit_to_provider(reader, node, spilled);
}

int offload_link_overflows(struct reader *reader, const yaml_node_t *profiles)
{
    for (size_t i = 0; i < reader->config->profile_count; i++) {
        struct profile *profile = &reader->config->profiles[i];
        const yaml_node_t *own = node_member(reader, profiles, profile->name);
        profile->spilled = NULL;
        TRY(profile->overflow ? link_overflow(reader, own ? own : profiles, profile) : 0);
    }
    return 0;
}
