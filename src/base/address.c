#include "base/address.h"

#include "base/text.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum { IPV4_AT = 12, LONGEST_NAME = 253 };

/* -1 for anything but a few digits. */
static long small_number(const char *text, size_t size)
{
    long number = size > 0 && size <= 5 ? 0 : -1;
    for (size_t i = 0; i < size && number >= 0; i++)
        number = isdigit((unsigned char)text[i]) ? number * 10 + text[i] - '0' : -1;
    return number;
}

struct in6_addr address_of_ipv4(struct in_addr address)
{
    struct in6_addr mapped = {.s6_addr = {[10] = 0xFF, 0xFF}};
    memcpy(mapped.s6_addr + IPV4_AT, &address, sizeof address);
    return mapped;
}

bool address_parse(const char *text, struct in6_addr *address)
{
    struct in_addr short_one;
    if (inet_pton(AF_INET, text, &short_one) != 1)
        return inet_pton(AF_INET6, text, address) == 1;
    *address = address_of_ipv4(short_one);
    return true;
}

struct address_text address_show(const struct in6_addr *address)
{
    struct address_text shown = {""};
    bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(address);
    inet_ntop(is_ipv4 ? AF_INET : AF_INET6, address->s6_addr + (is_ipv4 ? IPV4_AT : 0), shown.text, sizeof shown.text);
    return shown;
}

bool network_parse(const char *text, struct network *network)
{
    char address[INET6_ADDRSTRLEN + 1];
    size_t length = strcspn(text, "/");
    snprintf(address, sizeof address, "%.*s", (int)length, text);
    long most = strchr(address, ':') ? 128 : 32;
    long bits = text[length] ? small_number(text + length + 1, strlen(text + length + 1)) : most;
    network->bits = (unsigned)(128 - most + bits);
    return bits >= 0 && bits <= most && address_parse(address, &network->address);
}

struct in6_addr network_first(const struct network *network)
{
    struct in6_addr first = network->address;
    for (unsigned bit = network->bits; bit < 128; bit++)
        first.s6_addr[bit / 8] &= (uint8_t) ~(0x80U >> bit % 8);
    return first;
}

bool network_holds(const struct network *network, const struct in6_addr *address)
{
    /* ::/0 is all of IPv6, and none of IPv4. */
    if (IN6_IS_ADDR_V4MAPPED(address) && network->bits < 8 * IPV4_AT)
        return false;
    for (unsigned bit = 0; bit < network->bits; bit++)
        if ((network->address.s6_addr[bit / 8] ^ address->s6_addr[bit / 8]) & (0x80U >> bit % 8))
            return false;
    return true;
}

bool endpoint_parse(const char *text, size_t size, struct endpoint *endpoint)
{
    const char *end = text + size;
    bool in_brackets = size > 0 && *text == '[';
    const char *host = text + in_brackets;
    const char *host_end = memchr(text, in_brackets ? ']' : ':', size);
    if (!host_end && in_brackets)
        return false;
    const char *rest = host_end ? host_end + in_brackets : end;
    long port = rest == end ? 0 : *rest == ':' ? small_number(rest + 1, (size_t)(end - rest - 1)) : -1;
    size_t length = (size_t)((host_end ? host_end : end) - host);
    length -= length > 0 && host[length - 1] == '.';
    if (length == 0 || length >= sizeof endpoint->host || memchr(host, 0, length) || port < (rest < end) ||
        port > UINT16_MAX)
        return false;
    *endpoint = (struct endpoint){.port = (uint16_t)port};
    for (size_t i = 0; i < length; i++)
        endpoint->host[i] = (char)(host[i] >= 'A' && host[i] <= 'Z' ? host[i] - 'A' + 'a' : host[i]);
    return true;
}

bool is_host_name(const char *text)
{
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789-_.");
    return length > 0 && length <= LONGEST_NAME && !text[length] && *text != '.' && text[length - 1] != '.' &&
           !strstr(text, "..");
}

bool is_loopback_host(const char *host)
{
    struct in6_addr address;
    struct network loopback;
    return text_equal(host, "localhost") || text_equal(host, "::1") ||
           (address_parse(host, &address) && network_parse("127.0.0.0/8", &loopback) &&
            network_holds(&loopback, &address));
}

uint16_t socket_port(int socket)
{
    struct sockaddr_in6 address = {0}; /* both families keep the port in the same place */
    getsockname(socket, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    return address.sin6_family == AF_UNIX ? 0 : ntohs(address.sin6_port);
}
