#include "backend/knock.h"

#include "base/clock.h"

#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

/* Long enough for a lost first packet to be sent again. */
enum { SILENCE_MS = 1200 };
enum { PATIENCE_MS = 5000, PAUSE_MS = 250 };

DEFINE_RELEASE(struct addrinfo, freeaddrinfo)

static struct addrinfo *numeric_address(const char *host, uint16_t port)
{
    char service[8];
    struct addrinfo *found = NULL;
    snprintf(service, sizeof service, "%u", port);
    const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    errno = EINVAL;
    return getaddrinfo(host, service, &hints, &found) == 0 ? found : NULL;
}

static int new_socket(const struct addrinfo *address)
{
    return address ? socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0) : -1;
}

int knock_listen(const char *host, struct endpoint *endpoint, sandpool_error **error)
{
    AUTO(freeaddrinfo_p) struct addrinfo *address = numeric_address(host, 0);
    AUTO(close_p) int fd = new_socket(address);
    struct sockaddr_in6 bound = {0}; /* both families keep the port in the same place */
    if (fd < 0 || bind(fd, address->ai_addr, address->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&bound, &(socklen_t){sizeof bound}) < 0)
        return fail_errno(error, "cannot listen on %s for the network's probe", host);
    snprintf(endpoint->host, sizeof endpoint->host, "%s", host);
    endpoint->port = ntohs(bound.sin6_port);
    return TAKE_FD(fd);
}

void knock_clear(int listener)
{
    for (int i = 0, fd = 0; i <= SOMAXCONN && (fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0; i++)
        close(fd);
}

static int gets_through(const struct addrinfo *address, sandpool_error **error)
{
    AUTO(close_p) int fd = new_socket(address);
    if (fd < 0)
        return fail_errno(error, "cannot probe the network");
    int failure = connect(fd, address->ai_addr, address->ai_addrlen) == 0 ? 0 : errno;
    if (failure == EINPROGRESS && poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, SILENCE_MS) > 0)
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    return failure == 0;
}

int knock(const char *address, bool should_get_through, sandpool_error **error)
{
    struct endpoint endpoint;
    AUTO(freeaddrinfo_p)
    struct addrinfo *found = endpoint_parse(address, strlen(address), &endpoint) && endpoint.port
                                 ? numeric_address(endpoint.host, endpoint.port)
                                 : NULL;
    if (!found)
        return fail(error, SANDPOOL_E_INVALID, "'%.200s' is not a numeric ADDRESS:PORT", address);
    for (int64_t deadline = clock_after_ms(PATIENCE_MS); clock_now() < deadline; poll(NULL, 0, PAUSE_MS)) {
        int got = gets_through(found, error);
        TRY(got);
        if (got == should_get_through)
            return true;
    }
    return false;
}
