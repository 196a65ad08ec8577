/* Lists of hosts: a profile's egress, and those that bypass the upstream proxy. */
#include "base/text.h"
#include "config/schema.h"

enum { MAX_ENTRIES = 1000 };

/* A mistyped address must not pass for a name. */
static bool is_name_pattern(const char *host)
{
    const char *name = text_starts_with(host, "*.") ? host + 2 : host;
    return text_equal(host, "*") || (is_host_name(name) && name[strspn(name, "0123456789.")]);
}

static bool is_switch(const char *host)
{
    static const char *const words[] = {"true", "false", "yes", "no", "on", "off", "none", "all", "any"};
    for (size_t i = 0; i < COUNT(words); i++)
        if (text_equal(host, words[i]))
            return true;
    return false;
}

/* 10.1.2.3/8 looks like one host, and would open sixteen million. */
static int check_network(struct reader *reader, const yaml_node_t *node, const char *key,
                         const struct egress_entry *entry)
{
    struct in6_addr first = network_first(&entry->network);
    if (!IN6_ARE_ADDR_EQUAL(&first, &entry->network.address))
        return reader_fail(reader, node,
                           "%s: '%.200s' has bits set past its prefix; for the one address drop the /BITS, and for "
                           "the whole network start from %s",
                           key, entry->text, address_show(&first).text);
    return 0;
}

static int read_entry(struct reader *reader, const yaml_node_t *node, const struct field *field,
                      struct egress_entry *entry)
{
    struct endpoint endpoint;
    if (node->type == YAML_MAPPING_NODE)
        return reader_fail(reader, node, "%s is a list of HOST or HOST:PORT, with no space after the colon",
                           field->name);
    TRY(read_text(reader, node, field, &entry->text));
    if (network_parse(entry->text, &entry->network))
        return check_network(reader, node, field->name, entry);
    bool is_split = endpoint_parse(entry->text, strlen(entry->text), &endpoint);
    bool is_network = is_split && network_parse(endpoint.host, &entry->network);
    if (!is_split || (!is_network && !is_name_pattern(endpoint.host)))
        return reader_fail(reader, node,
                           "%s: '%.200s' is not HOST or HOST:PORT, with no scheme and no path; write such as "
                           "pypi.org, \"*.example.com:8443\", 10.1.0.0/16:5432 or \"[fd00::1]:443\"",
                           field->name, entry->text);
    if (!endpoint.port && is_switch(endpoint.host))
        return reader_fail(reader, node,
                           "%s lists hosts, and '%s' would be taken for one; write [] for none, or [\"*\"] for "
                           "every public one",
                           field->name, entry->text);
    entry->port = endpoint.port;
    if (is_network)
        return check_network(reader, node, field->name, entry);
    return (entry->name = arena_text(&reader->config->arena, endpoint.host)) ? 0 : fail_memory(reader->error);
}

int read_egress(struct reader *reader, const yaml_node_t *node, const struct field *field, void *target)
{
    struct egress_list list = {.count = node_item_count(node)};
    if (list.count > MAX_ENTRIES)
        return reader_fail(reader, node, "%s has more than %d entries, which is the limit", field->name, MAX_ENTRIES);
    if (!(list.items = arena_alloc(&reader->config->arena, list.count * sizeof *list.items)))
        return fail_memory(reader->error);
    for (size_t i = 0; i < list.count; i++)
        TRY(read_entry(reader, node_item(reader, node, i), field, &list.items[i]));
    *(struct egress_list *)target = list;
    return 0;
}
