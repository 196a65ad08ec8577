#include "warden/children.h"

#include "base/cleanup.h"
#include "warden/channel.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

/* Past this many the oldest is closed, so that blocks cannot use up the warden's descriptors. */
enum { MAX_DISCARDED = 256 };

static int events = -1;
static int exits = -1;
static int discarded[MAX_DISCARDED];
static size_t next_discarded;
static pid_t protected[CHILDREN_MAX_PROTECTED];
static struct {
    pid_t pid;
    int status;
    bool ended;
    struct usage usage;
} followed;

static int watch(int fd, uint32_t slot)
{
    struct epoll_event event = {.events = EPOLLIN, .data.u32 = slot};
    return epoll_ctl(events, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

int children_open(void)
{
    for (size_t i = 0; i < MAX_DISCARDED; i++)
        discarded[i] = -1;
    /* The one signal that reaches the warden. A forged one costs a waitpid that finds nothing. */
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    if (sigprocmask(SIG_BLOCK, &signals, NULL) < 0 || (events = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        (exits = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK)) < 0)
        return -errno;
    return watch(exits, MAX_DISCARDED);
}

int children_fd(void)
{
    return events;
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

static bool reap_one(int options)
{
    int status = 0;
    struct rusage used;
    pid_t pid = wait4(-1, &status, options | __WALL, &used);
    if (pid > 0 && !children_unprotect(pid)) {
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
    struct epoll_event ready[16];
    int count = epoll_wait(events, ready, COUNT(ready), 0);
    for (int i = 0; i < count; i++) {
        char dropped[16 << 10];
        uint32_t slot = ready[i].data.u32;
        ssize_t got = read(slot == MAX_DISCARDED ? exits : discarded[slot], dropped, sizeof dropped);
        if (slot == MAX_DISCARDED)
            while (reap_one(WNOHANG))
                continue;
        else if (got == 0)
            close_p(&discarded[slot]);
    }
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

void children_discard(int pipe)
{
    size_t slot = next_discarded;
    for (size_t tried = 0; tried < MAX_DISCARDED && discarded[slot] >= 0; tried++)
        slot = (slot + 1) % MAX_DISCARDED;
    next_discarded = (slot + 1) % MAX_DISCARDED;
    close_p(&discarded[slot]);
    discarded[slot] = pipe;
    if (watch(pipe, (uint32_t)slot) < 0)
        close_p(&discarded[slot]);
}

/* Such a one stays listed until that parent waits for it, which may be never. */
static bool is_zombie_of_protected(pid_t pid)
{
    char text[128];
    snprintf(text, sizeof text, "/proc/%d/stat", pid);
    AUTO(close_p) int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t size = read(fd, text, sizeof text - 1);
    text[MAX(size, 0)] = '\0';
    /* Its name, which may hold anything, ends at the last parenthesis. */
    const char *rest = strrchr(text, ')');
    return rest && strncmp(rest, ") Z ", 4) == 0 && children_is_protected((pid_t)strtol(rest + 4, NULL, 10));
}

/* Nothing is reaped meanwhile, so a process that hops to a new number still leaves one to be found. */
static bool signal_unprotected(int signal, pid_t besides)
{
    DIR *listing = opendir("/proc");
    if (!listing)
        return kill(-1, signal) == 0;
    bool found = false;
    for (const struct dirent *each = NULL; (each = readdir(listing));) {
        pid_t pid = (pid_t)strtol(each->d_name, NULL, 10);
        if (pid > 1 && pid != besides && !children_is_protected(pid)) {
            /* When PID 1 exits, the kernel ends every process of its namespace, with no check of permissions. */
            if (kill(pid, signal) < 0 && errno != ESRCH && signal == SIGKILL)
                channel_abort("it was not allowed to kill a process, so it ended the whole sandbox; look in the host's "
                              "log for a denial by AppArmor or SELinux, or for an 'exec' as another user");
            found |= signal != SIGKILL || !is_zombie_of_protected(pid);
        }
    }
    closedir(listing);
    return found;
}

bool children_only_protected(pid_t besides)
{
    return !signal_unprotected(0, besides);
}

void children_kill_unprotected(void)
{
    /* The kernel signals all of them under one lock, so none can fork its way out. */
    for (kill(-1, SIGSTOP); signal_unprotected(SIGKILL, 0); kill(-1, SIGSTOP)) {
        poll(&(struct pollfd){.fd = exits, .events = POLLIN}, 1, 1);
        children_tend();
    }
    kill(-1, SIGCONT);
    while (reap_one(WNOHANG))
        continue;
}
