/* What an egress list allows. These look nothing up and dial nothing. */
#pragma once

#include "base/buffer.h"
#include "config/config.h"

/* Whether code may ask for this name or address. A name that it may not ask for is never resolved. */
bool egress_allows_host(const struct egress_list *list, const struct endpoint *wanted);

/* Whether an address that an allowed host has may be dialled: a public one, or one that is listed itself. */
bool egress_allows_address(const struct egress_list *list, const struct in6_addr *address, uint16_t port);

/* The proxy through which a host is reached, or NULL to dial it directly. `address` is NULL until one is known. */
const struct upstream_proxy *egress_upstream_for(const struct egress_list *list, const struct endpoint *wanted,
                                                 const struct in6_addr *address);

/* Whether an entry, other than a wildcard, is for this host on any port. */
bool egress_names(const struct egress_list *list, const char *host);

/* Appends the first few entries, for a message. */
void egress_describe(const struct egress_list *list, struct buffer *text);
