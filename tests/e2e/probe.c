/* Harmless attempts at what a wall should stop. `probe NAME` prints "done" or the name of the errno.
 * Where a call could have an effect, its arguments are wrong, so that the kernel's answer differs from the filter's. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { NO_SUCH_PID = 4000000, BAD = 12345 };

static const long some_limit[2] = {1, 1};

static long attempt(const char *name)
{
    const struct {
        const char *name;
        long number;
        long arguments[5];
    } calls[] = {
        {"ptrace", SYS_ptrace, {BAD, NO_SUCH_PID}},
        {"process_vm_readv", SYS_process_vm_readv, {NO_SUCH_PID}},
        {"process_vm_writev", SYS_process_vm_writev, {NO_SUCH_PID}},
        {"pidfd_getfd", SYS_pidfd_getfd, {-1}},
        {"unshare", SYS_unshare, {0}},
        {"setns", SYS_setns, {-1}},
        {"clone", SYS_clone, {CLONE_NEWUSER | CLONE_FS}},
        {"clone3", SYS_clone3, {0}},
        {"keyctl", SYS_keyctl, {BAD}},
        {"add_key", SYS_add_key, {0}},
        {"io_uring_enter", SYS_io_uring_enter, {-1}},
        {"vsock", SYS_socket, {AF_VSOCK, BAD}},
        {"vsock_high_bits", SYS_socket, {(1L << 32) | AF_VSOCK, BAD}},
        {"socketpair", SYS_socketpair, {AF_VSOCK, BAD}},
        {"prlimit", SYS_prlimit64, {NO_SUCH_PID, 0, (long)some_limit}},
        {"setpriority", SYS_setpriority, {0, NO_SUCH_PID}},
        {"setpriority_user", SYS_setpriority, {BAD, 0}},
        {"ioprio_set", SYS_ioprio_set, {1, NO_SUCH_PID}},
        {"sched_setaffinity", SYS_sched_setaffinity, {NO_SUCH_PID}},
        {"sched_setscheduler", SYS_sched_setscheduler, {NO_SUCH_PID}},
        {"own_priority", SYS_setpriority, {0, 0, 19}},
        {"own_limit", SYS_prlimit64, {0, 1, (long)(const long[]){1L << 30, 1L << 30}}},
    };
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        const long *with = calls[i].arguments;
        if (strcmp(name, calls[i].name) == 0)
            return syscall(calls[i].number, with[0], with[1], with[2], with[3], with[4], 0);
    }
    exit(2);
}

/* Runs a command, as root, for which the kernel seems to have no Landlock. */
static int without_landlock(char **command)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_landlock_create_ruleset, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){sizeof filter / sizeof *filter, filter}) == 0)
        execvp(*command, command);
    perror(*command);
    return 2;
}

int main(int argc, char **argv)
{
    if (argc > 2 && strcmp(argv[1], "without-landlock") == 0)
        return without_landlock(argv + 2);
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "euid") == 0)
            printf("%u\n", geteuid());
        else if (strcmp(argv[i], "landlock") == 0)
            printf("%ld\n", syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION));
        else
            puts(attempt(argv[i]) < 0 ? strerrorname_np(errno) : "done");
    }
    return 0;
}
