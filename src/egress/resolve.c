#include "egress/resolve.h"

#include "base/cleanup.h"
#include "base/thread.h"

#include <netdb.h>
#include <stdatomic.h>

/* In the whole process, since abandoned ones go on until the resolver gives up. */
enum { MOST_AT_ONCE = 512 };

static atomic_int under_way;

struct lookup {
    struct endpoint wanted;
    int answer_fd;
};

static void *look_up(void *argument)
{
    AUTO(free_p) struct lookup *lookup = argument;
    struct resolution resolution = {0};
    struct addrinfo *found = NULL;
    pthread_detach(pthread_self());
    if (getaddrinfo(lookup->wanted.host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found) == 0) {
        for (const struct addrinfo *each = found; each && resolution.count < COUNT(resolution.addresses);
             each = each->ai_next)
            resolution.addresses[resolution.count++] =
                each->ai_family == AF_INET ? address_of_ipv4(((struct sockaddr_in *)(void *)each->ai_addr)->sin_addr)
                                           : ((struct sockaddr_in6 *)(void *)each->ai_addr)->sin6_addr;
        freeaddrinfo(found);
    }
    send(lookup->answer_fd, &resolution, sizeof resolution, MSG_NOSIGNAL);
    close(lookup->answer_fd);
    under_way--;
    return NULL;
}

int resolve_begin(const struct endpoint *wanted)
{
    int ends[2] = {-1, -1};
    struct lookup *lookup = malloc(sizeof *lookup);
    if (++under_way <= MOST_AT_ONCE && lookup && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0) {
        *lookup = (struct lookup){*wanted, ends[1]};
        if (thread_start(look_up, lookup, &(pthread_t){0}))
            return ends[0];
    }
    under_way--;
    free(lookup);
    close_p(&ends[0]);
    close_p(&ends[1]);
    return -1;
}

struct resolution resolve_finish(int fd)
{
    struct resolution resolution;
    bool is_whole = recv(fd, &resolution, sizeof resolution, MSG_DONTWAIT) == sizeof resolution;
    return is_whole ? resolution : (struct resolution){0};
}
