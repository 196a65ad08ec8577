#include "warden/children.h"

#include "base/lineage.h"
#include "warden/abort.h"
#include "warden/mounts.h"
#include "wire/channels.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

/* To stop every process at once disturbs those that are spared, so that is kept for code that outruns these rounds. */
enum { GENTLE_ROUNDS = 50 };

static bool is_bare;
static int exits = -1;
static pid_t protected[CHILDREN_MAX_PROTECTED];
static pid_t *supervisors[MOST_PROCESSES];
static size_t supervisor_count;
static struct {
    pid_t pid;
    int status;
    bool ended;
    struct usage usage;
} followed;

int children_open(bool shares_host)
{
    if ((is_bare = shares_host) && prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return -errno;
    /* The one signal that reaches the warden. A forged one costs a waitpid that finds nothing. */
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    if (sigprocmask(SIG_BLOCK, &signals, NULL) < 0 || (exits = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK)) < 0)
        return -errno;
    return 0;
}

int children_fd(void)
{
    return exits;
}

static pid_t *place_of(pid_t pid)
{
    for (size_t i = 0; i < COUNT(protected); i++)
        if (protected[i] == pid)
            return &protected[i];
    return NULL;
}

void children_protect(pid_t pid)
{
    pid_t *place = place_of(0);
    if (place)
        *place = pid;
}

bool children_is_protected(pid_t pid)
{
    return pid > 0 && place_of(pid);
}

bool children_unprotect(pid_t pid)
{
    pid_t *place = pid > 0 ? place_of(pid) : NULL;
    if (place)
        *place = 0;
    return place;
}

pid_t children_protected(size_t index)
{
    return protected[index];
}

bool children_may_add_supervisor(void)
{
    return supervisor_count < COUNT(supervisors);
}

void children_add_supervisor(pid_t *place)
{
    supervisors[supervisor_count++] = place;
}

static size_t find_supervisor(pid_t pid)
{
    size_t index = 0;
    while (index < supervisor_count && *supervisors[index] != pid)
        index++;
    return index;
}

static bool forget_supervisor(pid_t pid)
{
    size_t index = find_supervisor(pid);
    if (index == supervisor_count)
        return false;
    *supervisors[index] = 0;
    supervisors[index] = supervisors[--supervisor_count];
    return true;
}

static bool reap_one(int options)
{
    int status = 0;
    struct rusage used;
    pid_t pid = wait4(-1, &status, options | __WALL, &used);
    if (pid > 0 && !children_unprotect(pid) && !forget_supervisor(pid)) {
        followed.usage.cpu_us += (uint64_t)((used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1000000 +
                                            used.ru_utime.tv_usec + used.ru_stime.tv_usec);
        followed.usage.peak_kib = MAX(followed.usage.peak_kib, (uint64_t)used.ru_maxrss);
    }
    if (pid > 0 && pid == followed.pid && !followed.ended) {
        followed.status = status;
        followed.ended = true;
    }
    return pid > 0;
}

void children_tend(void)
{
    if (read(exits, &(struct signalfd_siginfo){0}, sizeof(struct signalfd_siginfo)) > 0)
        while (reap_one(WNOHANG))
            continue;
}

void children_follow(pid_t pid)
{
    followed.pid = pid;
    followed.ended = false;
    followed.usage = (struct usage){0};
}

struct usage children_usage(void)
{
    return followed.usage;
}

bool children_ended(int *status)
{
    *status = followed.status;
    return followed.ended;
}

/* Such a one stays listed until that parent waits for it, which may be never. */
static bool is_zombie_of_protected(pid_t pid)
{
    char state = 0;
    return children_is_protected(lineage_parent(pid, &state)) && state == 'Z';
}

/* -1 where a process on the way up has just gone. */
static pid_t trace_supervisor(pid_t pid)
{
    while (supervisor_count > 0 && pid > 1 && find_supervisor(pid) == supervisor_count)
        pid = lineage_parent(pid, &(char){0});
    return pid < 0 ? -1 : supervisor_count > 0 && pid > 1 ? pid : 0;
}

pid_t children_supervisor_of(pid_t pid)
{
    pid_t found = trace_supervisor(pid);
    /* By now it has a new parent, unless it is the one that has gone. */
    found = found < 0 ? trace_supervisor(pid) : found;
    return MAX(found, 0);
}

/* 0 past the last. */
static pid_t next_process(DIR *listing)
{
    pid_t pid = 0;
    while ((pid = lineage_next(listing)) && is_bare && !lineage_is_own(pid))
        continue;
    return pid;
}

bool children_signal_all(int signal)
{
    if (!is_bare)
        return kill(-1, signal) == 0;
    AUTO(closedir_p) DIR *listing = mount_list("/proc", ".");
    if (!listing)
        warden_abort("it cannot list its processes");
    bool found = false;
    for (pid_t pid = 0; (pid = next_process(listing));)
        found |= kill(pid, signal) == 0;
    return found;
}

void children_list(struct buffer *children)
{
    AUTO(closedir_p) DIR *listing = mount_list("/proc", ".");
    char state = 0;
    for (pid_t pid = 0; (pid = next_process(listing));)
        if (!children_is_protected(pid) && lineage_parent(pid, &state) >= 0 && state != 'Z')
            buffer_append(children,
                          &(struct child){pid, state == 'T' || state == 't', find_supervisor(pid) < supervisor_count},
                          sizeof(struct child));
}

static bool holds(pid_t pid, const char *wanted)
{
    char text[64];
    snprintf(text, sizeof text, "/proc/%d/fd", pid);
    AUTO(closedir_p) DIR *listing = opendir(text);
    for (const struct dirent *each = NULL; listing && (each = readdir(listing));)
        if (readlinkat(dirfd(listing), each->d_name, text, sizeof text) == (ssize_t)strlen(wanted) &&
            memcmp(text, wanted, strlen(wanted)) == 0)
            return true;
    return false;
}

bool children_supervised_hold(const char *target)
{
    AUTO(closedir_p) DIR *listing = mount_list("/proc", ".");
    for (pid_t pid = 0; (pid = next_process(listing));)
        if (children_supervisor_of(pid) && holds(pid, target))
            return true;
    return false;
}

static void send_signal(pid_t pid, int signal)
{
    /* When PID 1 exits, the kernel ends every process of its namespace, with no check of permissions. */
    if (kill(pid, signal) < 0 && errno != ESRCH && signal == SIGKILL)
        warden_abort("it was not allowed to kill a process, so it ended the whole sandbox; look in the host's "
                     "log for a denial by AppArmor or SELinux, or for an 'exec' as another user");
}

void children_signal_tree(pid_t supervisor, int signal)
{
    AUTO(closedir_p) DIR *listing = supervisor ? mount_list("/proc", ".") : NULL;
    if (supervisor && !listing && signal == SIGKILL)
        warden_abort("it cannot list the processes that it has to end");
    for (pid_t pid = 0; (pid = next_process(listing));)
        if (pid != supervisor && children_supervisor_of(pid) == supervisor)
            send_signal(pid, signal);
}

/* Nothing is reaped meanwhile, so a process that hops to a new number still leaves one to be found. */
static bool signal_unprotected(int signal, pid_t besides, enum kill_scope scope)
{
    AUTO(closedir_p) DIR *listing = mount_list("/proc", ".");
    if (!listing)
        return children_signal_all(signal);
    bool found = false;
    for (pid_t pid = 0; (pid = next_process(listing));) {
        if (pid == besides || children_is_protected(pid))
            continue;
        pid_t supervisor = scope == KILL_ALL ? 0 : trace_supervisor(pid);
        if (supervisor == 0)
            send_signal(pid, signal);
        found |= supervisor <= 0 && (signal != SIGKILL || !is_zombie_of_protected(pid));
    }
    return found;
}

bool children_only_protected(pid_t besides)
{
    return !signal_unprotected(0, besides, KILL_ALL);
}

static void wait_a_moment(void)
{
    poll(&(struct pollfd){.fd = exits, .events = POLLIN}, 1, 1);
    children_tend();
}

void children_kill_unprotected(enum kill_scope scope)
{
    if (children_only_protected(0)) {
        while (reap_one(WNOHANG))
            continue;
        return;
    }
    int gentle_rounds = scope == KILL_ALL || supervisor_count == 0 ? 0 : GENTLE_ROUNDS;
    for (;; wait_a_moment()) {
        /* The kernel signals all of them under one lock, so none can fork its way out. */
        if (gentle_rounds-- <= 0)
            children_signal_all(SIGSTOP);
        if (!signal_unprotected(SIGKILL, 0, scope))
            break;
    }
    if (gentle_rounds < 0)
        children_signal_all(SIGCONT);
    while (reap_one(WNOHANG))
        continue;
}

void children_kill_tree(const pid_t *supervisor)
{
    int gentle_rounds = GENTLE_ROUNDS;
    for (; *supervisor; wait_a_moment()) {
        if (gentle_rounds-- <= 0)
            children_signal_all(SIGSTOP);
        children_signal_tree(*supervisor, SIGKILL);
        kill(*supervisor, SIGCONT);
    }
    if (gentle_rounds < 0)
        children_signal_all(SIGCONT);
}
