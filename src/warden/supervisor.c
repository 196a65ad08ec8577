#include "warden/supervisor.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "warden/confine.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* execvp may put a copy of the arguments' pointers on the stack. */
enum { REPORTS = 0, STACK_SIZE = 2 << 20 };

struct start {
    const struct settings *settings;
    const struct launch *launch;
    int failure;
};

static int become_program(void *context)
{
    struct start *start = context;
    /* Code can kill a supervisor, and must not free the process from its timeout that way. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    start->failure = launch_become(start->settings, start->launch);
    return 127;
}

/* As posix_spawn does it: the child borrows this memory until its program starts, which is quicker than a copy. */
static pid_t start_program(struct start *start)
{
    sigset_t all;
    sigfillset(&all);
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return -ENOSYS;
    char *stack = mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (stack == MAP_FAILED || sigprocmask(SIG_SETMASK, &all, NULL) < 0 || setsid() < 0)
        return -errno;
    pid_t pid = clone(become_program, stack + STACK_SIZE, CLONE_VM | CLONE_VFORK | SIGCHLD, start);
    return pid < 0 ? -errno : pid;
}

static _Noreturn void supervise(const struct settings *settings, const struct launch *launch, int reports)
{
    struct start start = {settings, launch, 0};
    pid_t pid = start_program(&start);
    struct supervisor_report report = {pid, pid < 0 ? pid : start.failure};
    /* It stays as undumpable as the warden, and keeps none of its descriptors. */
    dup2(reports, REPORTS);
    closefrom(REPORTS + 1);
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
