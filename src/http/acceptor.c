#include "http/acceptor.h"

#include <fcntl.h>
#include <poll.h>

enum { WHEN_FULL_MS = 2, WHEN_SHORT_MS = 50 };

static int accept_one(const struct acceptor *acceptor, sandpool_error **error)
{
    /* The copy's number is taken first, since a connection that has been accepted can no longer wait. */
    AUTO(close_p) int copy = fcntl(acceptor->listener, F_DUPFD_CLOEXEC, 0);
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    AUTO(close_p)
    int socket =
        copy < 0 ? -1 : accept4(acceptor->listener, (struct sockaddr *)&address, &size, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket < 0 && (errno == EAGAIN || errno == ECONNABORTED))
        return 0;
    if (socket < 0 || dup3(socket, copy, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot accept a connection");
    HOLD(&acceptor->loop->lock);
    acceptor->clients->arriving = TAKE_FD(copy);
    bool is_added =
        MHD_add_connection(acceptor->loop->daemon, TAKE_FD(socket), (struct sockaddr *)&address, size) == MHD_YES;
    /* From version 1.0 on, libmicrohttpd announces the connection only in its next run. */
    if (is_added && acceptor->clients->arriving >= 0)
        loop_advance(acceptor->loop);
    close_p(&acceptor->clients->arriving);
    return is_added ? 0 : fail_errno(error, "cannot serve a connection");
}

void *acceptor_run(void *context)
{
    const struct acceptor *acceptor = context;
    struct pollfd polls[] = {{.fd = acceptor->stop_fd, .events = POLLIN}, {.fd = acceptor->listener, .events = POLLIN}};
    fcntl(acceptor->listener, F_SETFL, O_NONBLOCK);
    while (poll(polls, COUNT(polls), -1) < 0 || !polls[0].revents) {
        AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
        if (!clients_make_room(acceptor->clients)) {
            poll(polls, 1, WHEN_FULL_MS);
        } else if (accept_one(acceptor, &cause) < 0) {
            shortages_report(acceptor->shortages, cause);
            poll(polls, 1, WHEN_SHORT_MS);
        }
    }
    return NULL;
}
