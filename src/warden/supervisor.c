#include "warden/supervisor.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "warden/confine.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { REPORTS = 0, FAILURES = 1 };

static pid_t start_program(const struct settings *settings, const struct launch *launch, int failures[2])
{
    sigset_t all;
    sigfillset(&all);
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return -ENOSYS;
    if (sigprocmask(SIG_SETMASK, &all, NULL) < 0 || setsid() < 0 || pipe2(failures, O_CLOEXEC) < 0)
        return -errno;
    pid_t pid = fork();
    if (pid != 0)
        return pid < 0 ? -errno : pid;
    /* Code can kill a supervisor, and must not free the process from its timeout that way. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    int failure = launch_become(settings, launch);
    write_all(failures[1], &failure, sizeof failure);
    _exit(127);
}

static _Noreturn void supervise(const struct settings *settings, const struct launch *launch, int reports)
{
    int failures[2] = {-1, -1};
    pid_t pid = start_program(settings, launch, failures);
    struct supervisor_report report = {pid, pid < 0 ? pid : 0};
    /* It stays as undumpable as the warden, and keeps none of its descriptors. */
    dup2(reports, REPORTS);
    dup2(failures[0], FAILURES);
    closefrom(FAILURES + 1);
    if (pid > 0 && read(FAILURES, &report.value, sizeof report.value) != sizeof report.value)
        report.value = 0;
    write_all(REPORTS, &report, sizeof report);
    while ((report.pid = waitpid(-1, &report.value, __WALL)) > 0) {
        if (report.pid == pid) {
            write_all(REPORTS, &report, sizeof report);
            pid = 0;
        }
    }
    _exit(0);
}

pid_t supervisor_start(const struct settings *settings, const struct launch *launch, int *reports)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return -errno;
    pid_t pid = confine_fork();
    if (pid == 0)
        supervise(settings, launch, ends[1]);
    close(ends[1]);
    *reports = ends[0];
    return pid;
}
