#include "backend/engine/service.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/process.h"
#include "base/watch.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

enum { START_TIMEOUT_MS = 60000, RETRY_MS = 5, NO_PROGRAM = 127 };

/* The shell outlives us to clean up. Its stdin is a socket that ends when we do, and ends for us when it does. */
static const char keeper[] = "trap 'rm -rf \"$1\"' EXIT\n"
                             "command -v podman >/dev/null || exit 127\n"
                             "cd \"$1\" || exit\n" /* conmon leaves a file named oom in the service's folder */
                             "exec 3<&0 </dev/null\n"
                             "podman system service --time=0 \"unix://$1/podman.sock\" 3<&- & service=$!\n"
                             "(read -r _ <&3; kill $service) & watcher=$!\n"
                             "wait $service\n"
                             "kill $watcher 2>/dev/null\n";

struct service {
    pid_t keeper;
    int lifeline;
    int log;
    char folder[32];
    struct sockaddr_un address;
};

DEFINE_RELEASE(struct service, service_stop)

static int launch(struct service *service, sandpool_error **error)
{
    int ends[2];
    if ((service->log = memfd_create("podman", MFD_CLOEXEC)) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "cannot start a Podman service");
    service->lifeline = ends[0];
    AUTO(close_p) int far_end = ends[1];
    if (!mkdtemp(service->folder))
        return fail_errno(error, "cannot make a folder in /tmp for Podman's socket");
    snprintf(service->address.sun_path, sizeof service->address.sun_path, "%s/podman.sock", service->folder);
    const char *const command[] = {"/bin/sh", "-c", keeper, "sandpool-podman", service->folder, NULL};
    service->keeper = process_start(command, NULL, (int[]){far_end, service->log, service->log});
    if (service->keeper > 0)
        return 0;
    rmdir(service->folder);
    errno = -service->keeper;
    return fail_errno(error, "cannot start a Podman service");
}

static bool listens(const struct service *service)
{
    AUTO(close_p) int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return connect(probe, (const struct sockaddr *)&service->address, sizeof service->address) == 0;
}

static int explain_exit(struct service *service, sandpool_error **error)
{
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(service->keeper, &status, 0));
    service->keeper = 0;
    if (WIFEXITED(status) && WEXITSTATUS(status) == NO_PROGRAM)
        return 0;
    char log[1024] = "";
    ssize_t size = pread(service->log, log, sizeof log - 1, 0);
    return fail(error, SANDPOOL_E_ENGINE, "'podman system service' did not start: %.*s; check that 'podman info' works",
                size > 0 ? (int)size - (log[size - 1] == '\n') : 0, log);
}

int service_start(int cancel_fd, struct service **service, sandpool_error **error)
{
    AUTO(service_stop_p) struct service *made = malloc(sizeof *made);
    if (!made)
        return fail_memory(error);
    *made = (struct service){
        .lifeline = -1, .log = -1, .folder = "/tmp/sandpool-podman-XXXXXX", .address.sun_family = AF_UNIX};
    TRY(launch(made, error));
    for (int64_t deadline = clock_after_ms(START_TIMEOUT_MS); !listens(made);) {
        if (poll(&(struct pollfd){.fd = made->lifeline, .events = POLLIN}, 1, RETRY_MS) > 0)
            return explain_exit(made, error);
        if (is_cancelled(cancel_fd))
            return fail_cancelled(error);
        if (clock_now() > deadline)
            return fail(error, SANDPOOL_E_ENGINE,
                        "'podman system service' did not listen within a minute; check that 'podman info' works");
    }
    *service = TAKE(made);
    return 0;
}

const char *service_socket(const struct service *service)
{
    return service->address.sun_path;
}

void service_stop(struct service *service)
{
    if (!service)
        return;
    /* Not only close: a fork of the program may hold a copy. */
    shutdown(service->lifeline, SHUT_RDWR);
    close_p(&service->lifeline);
    close_p(&service->log);
    if (service->keeper > 0)
        TEMP_FAILURE_RETRY(waitpid(service->keeper, NULL, 0));
    free(service);
}
