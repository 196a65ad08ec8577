/* Hosts, ports and IP addresses, as text and as numbers. */
#pragma once

#include "base/cleanup.h"

#include <netdb.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

DEFINE_RELEASE(struct addrinfo, freeaddrinfo)

/* An IPv4 address is held in its IPv6-mapped form, so that it has only one. */
struct network {
    struct in6_addr address;
    unsigned bits; /* of the prefix, out of 128 */
};

bool address_parse(const char *text, struct in6_addr *address);
struct in6_addr address_of_ipv4(struct in_addr address);

struct address_text {
    char text[INET6_ADDRSTRLEN];
};

struct address_text address_show(const struct in6_addr *address);

/* An address, with /BITS or without. */
bool network_parse(const char *text, struct network *network);
struct in6_addr network_first(const struct network *network);
bool network_holds(const struct network *network, const struct in6_addr *address);

struct endpoint {
    char host[256]; /* in lower case, with no brackets and no last dot */
    uint16_t port;  /* 0 if none was given */
};

/* Splits HOST, HOST:PORT, [HOST] or [HOST]:PORT. It does not judge the host. */
bool endpoint_parse(const char *text, size_t size, struct endpoint *endpoint);

bool is_host_name(const char *text);

/* Whether an endpoint's host is localhost or a loopback address. No name is looked up. */
bool is_loopback_host(const char *host);

/* The port at this end of a socket, or 0 for a Unix one. */
uint16_t socket_port(int socket);
