#include "egress/dial.h"

int dial_begin(const struct in6_addr *address, uint16_t port)
{
    const struct sockaddr_in short_one = {AF_INET, htons(port), .sin_addr = {address->s6_addr32[3]}};
    const struct sockaddr_in6 long_one = {AF_INET6, htons(port), .sin6_addr = *address};
    bool is_short = IN6_IS_ADDR_V4MAPPED(address);
    AUTO(close_p) int fd = socket(is_short ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int result = is_short ? connect(fd, (const struct sockaddr *)&short_one, sizeof short_one)
                          : connect(fd, (const struct sockaddr *)&long_one, sizeof long_one);
    return result == 0 || errno == EINPROGRESS ? TAKE_FD(fd) : -1;
}

bool dial_succeeded(int fd)
{
    int failure = -1;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    return failure == 0;
}
