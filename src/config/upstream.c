/* The upstream_proxy section. No message repeats its URL or its file's name, where a password may have been put. */
#include "base/text.h"
#include "config/schema.h"

#include <strings.h>

#define SCHEME "http://"

static int read_url(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    struct endpoint *endpoint = target;
    const char *url = NULL;
    TRY(node_text(reader, node, field->name, &url));
    if (strchr(url, '@'))
        return reader_fail(reader, node, "url cannot hold a user or a password; put those in a credentials_file");
    if (strncasecmp(url, "https://", strlen("https://")) == 0)
        return reader_fail(reader, node,
                           "url: sandpool does not speak TLS to a proxy; give its http:// port, which "
                           "carries https:// requests too");
    url += strncasecmp(url, SCHEME, strlen(SCHEME)) == 0 ? strlen(SCHEME) : 0;
    size_t size = strlen(url) - (*url && url[strlen(url) - 1] == '/');
    if (!endpoint_parse(url, size, endpoint) || !endpoint->port ||
        !(is_host_name(endpoint->host) || address_parse(endpoint->host, &(struct in6_addr){0})))
        return reader_fail(reader, node, "url is not http://HOST:PORT, such as http://proxy.example.com:3128");
    return 0;
}

static const char *const resolvers[] = {[RESOLVE_HERE] = "here", [RESOLVE_AT_PROXY] = "proxy", NULL};

const struct field upstream_fields[] = {
    {"url", read_url, IN(upstream_proxy, endpoint)},
    {"credentials_file", read_host_path, IN(upstream_proxy, credentials_file)},
    {"bypass", read_egress, IN(upstream_proxy, bypass)},
    {"resolve", read_choice, IN(upstream_proxy, resolve), .detail = resolvers},
    {0},
};

int read_upstream(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    const struct upstream_proxy *upstream = target;
    TRY(read_mapping(reader, node, field, target));
    if (!upstream->endpoint.port && (upstream->credentials_file || upstream->bypass.count || upstream->resolve))
        return reader_fail(reader, node, "upstream_proxy needs a 'url'");
    return 0;
}
