/* The tenants section, and finding a tenant. */
#include "base/digest.h"
#include "base/text.h"
#include "config/schema.h"

#include <strings.h>

#define HASH_PREFIX "sha256:"

/* A fast hash is enough for tokens that are random and long. */
struct token_hash token_hash(const char *token)
{
    struct token_hash hash;
    snprintf(hash.text, sizeof hash.text, HASH_PREFIX "%s", digest_of(token, strlen(token)).text);
    return hash;
}

/* The time that a comparison of hashes takes tells nothing about a token. */
static const struct tenant *tenant_of_hash(const sandpool_config *config, const char *hash)
{
    for (size_t i = 0; i < config->tenant_count; i++)
        if (texts_hold(&config->tenants[i].tokens, hash))
            return &config->tenants[i];
    return NULL;
}

const struct tenant *config_tenant_of_token(const sandpool_config *config, const char *token)
{
    return *token ? tenant_of_hash(config, token_hash(token).text) : NULL;
}

bool tenant_equal(const struct tenant *left, const struct tenant *right)
{
    return left == right || (left && right && strcasecmp(left->name, right->name) == 0);
}

struct tenant_name tenant_name_of(const struct tenant *tenant)
{
    struct tenant_name name = {""};
    if (tenant)
        snprintf(name.text, sizeof name.text, "%s", tenant->name);
    return name;
}

bool tenant_has_name(const struct tenant *tenant, const struct tenant_name *name)
{
    return strcasecmp(tenant ? tenant->name : "", name->text) == 0;
}

const struct tenant *config_tenant(const sandpool_config *config, const char *name)
{
    for (size_t i = 0; i < config->tenant_count; i++)
        if (strcasecmp(config->tenants[i].name, name) == 0)
            return &config->tenants[i];
    return NULL;
}

bool tenant_may_use(const struct tenant *tenant, const struct profile *profile)
{
    return !tenant || !tenant->profiles.items || texts_hold(&tenant->profiles, profile->name);
}

/* A bad value is not repeated in the message, since it may be the token itself. */
static int read_tokens(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    const struct texts *tokens = target;
    TRY(read_texts(reader, node, field, target));
    for (size_t i = 0; i < tokens->count; i++) {
        const char *hex = strncasecmp(tokens->items[i], HASH_PREFIX, strlen(HASH_PREFIX)) == 0
                              ? tokens->items[i] + strlen(HASH_PREFIX)
                              : "";
        const struct tenant *other = tenant_of_hash(reader->config, tokens->items[i]);
        if (strlen(hex) != 2 * TOKEN_HASH_BYTES || hex[strspn(hex, "0123456789abcdefABCDEF")])
            return reader_fail(reader, node_item(reader, node, i),
                               "tokens takes hashes, never the tokens themselves: 'sha256:' and 64 hex digits, as "
                               "'sandpool token' prints");
        if (other)
            return reader_fail(reader, node_item(reader, node, i),
                               "the tenant '%s' has this token already; make another", other->name);
    }
    return 0;
}

static int read_profile_names(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    const struct texts *names = target;
    TRY(read_texts(reader, node, field, target));
    for (size_t i = 0; i < names->count; i++) {
        const struct profile *profile = NULL;
        AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
        if (config_need_profile(reader->config, names->items[i], &profile, &cause) < 0)
            return reader_fail(reader, node_item(reader, node, i), "%s", sandpool_error_message(cause));
    }
    return 0;
}

static const struct field tenant_fields[] = {
    {"tokens", read_tokens, IN(tenant, tokens)},
    {"profiles", read_profile_names, IN(tenant, profiles)},
    {"admin", read_bool, IN(tenant, admin)},
    {"metrics", read_bool, IN(tenant, metrics)},
    {"max_sandboxes", read_count, IN(tenant, max_sandboxes), .min = 1, .max = INT32_MAX},
    {"max_sessions", read_count, IN(tenant, max_sessions), .min = 1, .max = INT32_MAX},
    {"runs_per_minute", read_count, IN(tenant, runs_per_minute), .max = INT32_MAX},
    {"store_quota", read_size, IN(tenant, store_quota), .min = MIB, .max = 1024 * TIB},
    {"audit", read_host_path, IN(tenant, audit_path)},
    {0},
};

static int read_tenant(struct reader *reader, const yaml_node_t *key, const char *name, const yaml_node_t *value,
                       void *context)
{
    sandpool_config *config = context;
    struct tenant tenant = {0};
    TRY(read_text(reader, key, &(struct field){.name = "tenants", .detail = &name_rule}, &tenant.name));
    if (config_tenant(config, tenant.name))
        return reader_fail(reader, key, "'%s' differs from another tenant only in letter case; rename one", name);
    TRY(read_mapping(reader, value, &(struct field){.name = name, .detail = tenant_fields}, &tenant));
    config->tenants[config->tenant_count++] = tenant;
    return 0;
}

int read_tenants(struct reader *reader, const yaml_node_t *node)
{
    sandpool_config *config = reader->config;
    if (!(config->tenants = arena_extend(&config->arena, config->tenants, config->tenant_count, node_pair_count(node),
                                         sizeof *config->tenants)))
        return fail_memory(reader->error);
    return read_pairs(reader, node, "tenants", read_tenant, config);
}
