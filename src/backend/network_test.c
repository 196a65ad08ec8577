#include "backend/network_test.h"

#include "base/address.h"
#include "base/clock.h"
#include "base/thread.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

enum { KNOCK_MS = 700, STOPPED_IN_A_ROW = 3, PATIENCE_MS = 5000 };

static struct addrinfo *numeric_address(const char *host, uint16_t port)
{
    char service[8];
    struct addrinfo *found = NULL;
    snprintf(service, sizeof service, "%u", port);
    const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    errno = EINVAL;
    return getaddrinfo(host, service, &hints, &found) == 0 ? found : NULL;
}

static int new_socket(const struct addrinfo *address, int flags)
{
    return address ? socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | flags, 0) : -1;
}

static void *accept_all(void *context)
{
    const struct test_listener *target = context;
    /* EINVAL is from test_listener_close. */
    for (int fd = 0; (fd = accept4(target->listener, NULL, NULL, SOCK_CLOEXEC)) >= 0 || errno != EINVAL; close_p(&fd))
        poll(NULL, 0, fd < 0 ? KNOCK_MS : 0);
    return NULL;
}

int test_listener_open(struct test_listener *target, const char *host, sandpool_error **error)
{
    AUTO(freeaddrinfo_p) struct addrinfo *address = numeric_address(host, 0);
    AUTO(close_p) int fd = target->listener = new_socket(address, 0);
    if (fd < 0 || bind(fd, address->ai_addr, address->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
        return fail_errno(error, "cannot listen on %s for the network's probe", host);
    if (!thread_start(accept_all, target, &target->thread))
        return fail_memory(error);
    snprintf(target->address, sizeof target->address, strchr(host, ':') ? "[%s]:%u" : "%s:%u", host,
             socket_port(TAKE_FD(fd)));
    return 0;
}

void test_listener_close(struct test_listener *target)
{
    if (!*target->address)
        return;
    shutdown(target->listener, SHUT_RD);
    pthread_join(target->thread, NULL);
    close(target->listener);
    *target = (struct test_listener){0};
}

static int gets_through(const struct addrinfo *address, int64_t deadline, sandpool_error **error)
{
    /* Silence, and the ways in which a firewall refuses. Any other failure is this end's own, and proves nothing. */
    static const int stopped[] = {EINPROGRESS, ETIMEDOUT, ECONNREFUSED, EHOSTUNREACH, ENETUNREACH, EPERM, EACCES};
    AUTO(close_p) int fd = new_socket(address, SOCK_NONBLOCK);
    int failure = fd >= 0 && connect(fd, address->ai_addr, address->ai_addrlen) == 0 ? 0 : errno;
    if (failure == EINPROGRESS && poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, clock_ms_until(deadline)) > 0)
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    for (size_t i = 0; fd >= 0 && i < COUNT(stopped); i++)
        if (failure == stopped[i])
            return false;
    return (errno = failure) ? fail_errno(error, "cannot probe the network") : true;
}

int network_test(const char *address, bool should_get_through, sandpool_error **error)
{
    struct endpoint endpoint;
    AUTO(freeaddrinfo_p)
    struct addrinfo *found = endpoint_parse(address, strlen(address), &endpoint) && endpoint.port
                                 ? numeric_address(endpoint.host, endpoint.port)
                                 : NULL;
    if (!found)
        return fail(error, SANDPOOL_E_INVALID, "'%.200s' is not a numeric ADDRESS:PORT", address);
    int64_t give_up = clock_after_ms(PATIENCE_MS);
    for (int stopped = 0; clock_now() < give_up || (stopped > 0 && !should_get_through);) {
        int64_t next = clock_after_ms(KNOCK_MS);
        int got = gets_through(found, next, error);
        TRY(got);
        stopped = got ? 0 : stopped + 1;
        if (should_get_through ? got : stopped == STOPPED_IN_A_ROW)
            return true;
        poll(NULL, 0, clock_ms_until(next));
    }
    return false;
}
