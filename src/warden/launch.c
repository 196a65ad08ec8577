#include "warden/launch.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "warden/confine.h"

#include <fcntl.h>

/* A failure comes back on a pipe that exec closes, where the code cannot imitate it. */
static int failures = -1;

/* Returns only on failure. */
static int become(const struct settings *settings, char **command, const int streams[3], int control)
{
    for (int fd = 0; fd < 3; fd++)
        if (dup2(streams[fd], fd) < 0)
            return -errno;
    TRY(confine_child(settings));
    environ = settings->environment;
    if (control >= 0 && (dup2(control, 3) < 0 || setenv("SANDPOOL_FORK_SERVER", "1", 1) < 0))
        return -errno;
    execvp(command[0], command);
    return -errno;
}

pid_t launch(const struct settings *settings, char **command, const int streams[3], int control)
{
    int ends[2];
    close_p(&failures);
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return -errno;
    failures = ends[0];
    pid_t pid = confine_fork();
    if (pid == 0) {
        int failure = become(settings, command, streams, control);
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
