#include "base/process.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/units.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/wait.h>

enum { KEPT_OUTPUT = 64 << 10, LONGEST_PAUSE_MS = 50 };

pid_t process_start(const char *const *command, const char *const *environment, const int streams[3])
{
    AUTO(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t files;
    AUTO(posix_spawnattr_destroy) posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&files);
    posix_spawnattr_init(&attributes);
    for (int fd = 0; fd < 3; fd++)
        posix_spawn_file_actions_adddup2(&files, streams[fd], fd);
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    pid_t pid = 0;
    int failure = posix_spawnp(&pid, command[0], &files, &attributes, (char *const *)command,
                               environment ? (char *const *)environment : environ);
    return failure ? -failure : pid;
}

int process_finish(pid_t pid, int64_t deadline, int cancel_fd)
{
    siginfo_t end = {0};
    int cut_short = 0;
    /* It is not reaped yet, so that its number cannot become another group's. */
    for (int pause = 1; !cut_short; pause = MIN(2 * pause, LONGEST_PAUSE_MS)) {
        if (waitid(P_PID, (id_t)pid, &end, WEXITED | WNOHANG | WNOWAIT) < 0)
            return -errno;
        if (end.si_pid)
            break;
        if (poll(&(struct pollfd){.fd = cancel_fd, .events = POLLIN}, 1, pause) > 0)
            cut_short = -ECANCELED;
        else if (clock_now() >= deadline)
            cut_short = -ETIMEDOUT;
    }
    kill(-pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return cut_short ? cut_short : end.si_code == CLD_EXITED ? end.si_status : 128 + end.si_status;
}

int process_run(const struct errand *errand, struct buffer *output, sandpool_error **error)
{
    const char *program = errand->command[0];
    const char *input = errand->input ? errand->input : "";
    AUTO(close_p) int in = memfd_create("input", MFD_CLOEXEC);
    AUTO(close_p) int out = memfd_create("output", MFD_CLOEXEC);
    AUTO(close_p) int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (in < 0 || out < 0 || nowhere < 0 || write_all(in, input, strlen(input)) < 0 || lseek(in, 0, SEEK_SET) < 0)
        return fail_errno(error, "cannot start %s", program);
    pid_t pid = process_start(errand->command, NULL, (int[]){in, out, errand->wants_stderr ? out : nowhere});
    int code = pid < 0 ? pid : process_finish(pid, clock_after_ms(errand->timeout_ms), errand->cancel_fd);
    if (code == -ECANCELED)
        return fail_cancelled(error);
    if (code == -ETIMEDOUT)
        return fail(error, SANDPOOL_E_SYSTEM, "%s did not end within %s", program,
                    show_duration(errand->timeout_ms).text);
    if (code < 0)
        return fail(error, SANDPOOL_E_SYSTEM, "cannot run %s: %s", program, strerror(-code));
    off_t size = lseek(out, 0, SEEK_END);
    lseek(out, MAX(size - KEPT_OUTPUT, 0), SEEK_SET);
    buffer_read_fd(output, out, KEPT_OUTPUT);
    return output->failed ? fail_memory(error) : code;
}
