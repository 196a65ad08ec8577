#include "warden/launch.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "warden/confine.h"

#include <fcntl.h>

/* Returns only on failure. */
static int become(const struct settings *settings, char **command, const int streams[3])
{
    for (int fd = 0; fd < 3; fd++)
        if (dup2(streams[fd], fd) < 0)
            return -errno;
    TRY(confine_child(settings));
    environ = settings->environment;
    execvp(command[0], command);
    return -errno;
}

pid_t launch(const struct settings *settings, char **command, const int streams[3])
{
    /* A failure comes back on a pipe that exec closes, where the code cannot imitate it. */
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    AUTO(close_p) int failures = ends[0];
    pid_t pid = confine_fork();
    if (pid == 0) {
        int failure = become(settings, command, streams);
        write_all(ends[1], &failure, sizeof failure);
        _exit(127);
    }
    close(ends[1]);
    int failure = 0;
    return read(failures, &failure, sizeof failure) == sizeof failure ? failure : pid;
}
