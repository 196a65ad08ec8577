#include "egress/rules.h"

#include "base/text.h"

enum { MOST_DESCRIBED = 12 };

/* After IANA's special-purpose registries. IPv6 outside 2000::/3 is never public, so it needs no entry. */
static const char *const not_public[] = {
    "0.0.0.0/8",     "10.0.0.0/8",      "100.64.0.0/10",  "127.0.0.0/8",    "169.254.0.0/16",
    "172.16.0.0/12", "192.0.0.0/24",    "192.0.2.0/24",   "192.88.99.0/24", "192.168.0.0/16",
    "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "224.0.0.0/3",    "2001::/23",
    "2001:db8::/32", "2002::/16",       "3fff::/20",      "168.63.129.16", /* Azure's service for its guests */
};

static bool lies_in(const char *text, const struct in6_addr *address)
{
    struct network network;
    return network_parse(text, &network) && network_holds(&network, address);
}

static bool is_public(struct in6_addr address)
{
    /* NAT64 leads to the IPv4 address at its end. */
    if (lies_in("64:ff9b::/96", &address))
        address = address_of_ipv4((struct in_addr){address.s6_addr32[3]});
    for (size_t i = 0; i < COUNT(not_public); i++)
        if (lies_in(not_public[i], &address))
            return false;
    return IN6_IS_ADDR_V4MAPPED(&address) || lies_in("2000::/3", &address);
}

static bool has_port(const struct egress_entry *entry, uint16_t port)
{
    return entry->port ? entry->port == port : port == 80 || port == 443;
}

static bool has_name(const char *pattern, const char *name)
{
    if (*pattern != '*')
        return text_equal(pattern, name);
    size_t end = strlen(pattern + 1);
    return strlen(name) > end && text_equal(name + strlen(name) - end, pattern + 1);
}

static bool has_host(const struct egress_entry *entry, const char *host)
{
    struct in6_addr address;
    bool is_address = address_parse(host, &address);
    return !entry->name ? is_address && network_holds(&entry->network, &address)
           : is_address ? text_equal(entry->name, "*")
                        : is_host_name(host) && has_name(entry->name, host);
}

bool egress_allows_host(const struct egress_list *list, const struct endpoint *wanted)
{
    for (size_t i = 0; i < list->count; i++)
        if (has_host(&list->items[i], wanted->host) && has_port(&list->items[i], wanted->port))
            return true;
    return false;
}

const struct upstream_proxy *egress_upstream_for(const struct egress_list *list, const struct endpoint *wanted,
                                                 const struct in6_addr *address)
{
    for (size_t i = 0; list->upstream && i < list->upstream->bypass.count; i++) {
        const struct egress_entry *entry = &list->upstream->bypass.items[i];
        if ((!entry->port || entry->port == wanted->port) &&
            (has_host(entry, wanted->host) || (address && !entry->name && network_holds(&entry->network, address))))
            return NULL;
    }
    return list->upstream;
}

bool egress_allows_address(const struct egress_list *list, const struct in6_addr *address, uint16_t port)
{
    for (size_t i = 0; i < list->count; i++)
        if (!list->items[i].name && network_holds(&list->items[i].network, address) && has_port(&list->items[i], port))
            return true;
    return is_public(*address);
}

bool egress_names(const struct egress_list *list, const char *host)
{
    struct in6_addr address;
    bool is_address = address_parse(host, &address);
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].name ? text_equal(list->items[i].name, host)
                                : is_address && network_holds(&list->items[i].network, &address))
            return true;
    return false;
}

void egress_describe(const struct egress_list *list, struct buffer *text)
{
    for (size_t i = 0; i < list->count && i < MOST_DESCRIBED; i++)
        buffer_printf(text, "%s%s", i ? ", " : "", list->items[i].text);
    if (list->count > MOST_DESCRIBED)
        buffer_printf(text, " and %zu more", list->count - MOST_DESCRIBED);
}
