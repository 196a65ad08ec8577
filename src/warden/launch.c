#include "warden/launch.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "warden/confine.h"
#include "warden/mounts.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

/* A failure comes back on a pipe that exec closes, where the code cannot imitate it. */
static int failures = -1;

int streams_open(struct streams *streams, int input, int outputs[2])
{
    if ((streams->fds[0] = input >= 0 ? input : openat(mount_fd("/dev"), "null", O_RDONLY | O_CLOEXEC)) < 0)
        return -errno;
    for (int i = 0; i < 2; i++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0)
            return -errno;
        outputs[i] = ends[0];
        streams->fds[i + 1] = ends[1];
        if (fcntl(outputs[i], F_SETFL, O_NONBLOCK) < 0)
            return -errno;
    }
    return 0;
}

void streams_close(struct streams *streams)
{
    for (size_t i = 0; i < COUNT(streams->fds); i++)
        close_p(&streams->fds[i]);
}

int launch_become(const struct settings *settings, const struct launch *launch)
{
    for (int fd = 0; fd < 3; fd++)
        if (dup2(launch->streams->fds[fd], fd) < 0)
            return -errno;
    if (!launch->is_ungrouped && setsid() < 0)
        return -errno;
    TRY(confine_child(settings));
    struct rlimit stack;
    if (launch->has_deep_stack && getrlimit(RLIMIT_STACK, &stack) == 0)
        setrlimit(RLIMIT_STACK, &(struct rlimit){WIRE_DEEP_STACK, stack.rlim_max});
    environ = settings->environment;
    if ((launch->folder >= 0 && fchdir(launch->folder) < 0) || (launch->control >= 0 && dup2(launch->control, 3) < 0) ||
        (launch->display > 0 && dup2(launch->display, 4) < 0) ||
        (launch->has_terminal && (ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0 || setenv("TERM", "xterm", 0) < 0)))
        return -errno;
    for (size_t i = 0; i < COUNT(launch->variables); i++)
        for (char **variable = launch->variables[i]; variable && *variable; variable++)
            if (putenv(*variable) != 0)
                return -errno;
    char *for_shell[] = {(char *)"bash", (char *)"-c", (char *)"--", launch->command[0], NULL};
    if (launch->file)
        execv(launch->file, launch->is_shell_line ? for_shell : launch->command);
    if (!launch->is_shell_line)
        execvp(launch->command[0], launch->command);
    else if (execvp("bash", for_shell) < 0 && errno == ENOENT)
        execl("/bin/sh", "sh", "-c", "--", launch->command[0], NULL);
    return -errno;
}

pid_t launch(const struct settings *settings, const struct launch *launch)
{
    int ends[2];
    close_p(&failures);
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return -errno;
    failures = ends[0];
    pid_t pid = confine_fork();
    if (pid == 0) {
        int failure = launch_become(settings, launch);
        write_all(ends[1], &failure, sizeof failure);
        _exit(127);
    }
    close(ends[1]);
    return pid;
}

int launch_failure(void)
{
    AUTO(close_p) int pipe = TAKE_FD(failures);
    int failure = 0;
    return pipe >= 0 && read(pipe, &failure, sizeof failure) == sizeof failure ? failure : 0;
}

bool launch_send(int socket, const char *message, size_t size, const int *fds, size_t count)
{
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(5 * sizeof(int))];
    } extra = {.space = {0}};
    extra.header =
        (struct cmsghdr){.cmsg_len = CMSG_LEN(count * sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(&extra.header), fds, count * sizeof(int));
    struct msghdr letter = {.msg_iov = &(struct iovec){(char *)message, size},
                            .msg_iovlen = 1,
                            .msg_control = &extra,
                            .msg_controllen = CMSG_SPACE(count * sizeof(int))};
    return sendmsg(socket, &letter, MSG_NOSIGNAL | MSG_DONTWAIT) > 0;
}
