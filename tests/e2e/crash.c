/* Preloaded into a daemon, it kills that at a chosen step. Once the file $CRASH_FILE exists and holds a number, each
 * call below is a step. */
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

static void step(void)
{
    static atomic_long taken;
    char text[16] = "";
    const char *path = getenv("CRASH_FILE");
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd >= 0 && read(fd, text, sizeof text - 1) > 0 && ++taken == strtol(text, NULL, 10))
        kill(getpid(), SIGKILL);
    if (fd >= 0)
        close(fd);
}

#define STEP_BEFORE(type, name, parameters, ...) \
    type name parameters \
    { \
        step(); \
        return ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))(__VA_ARGS__); \
    }

STEP_BEFORE(int, fdatasync, (int fildes), fildes)
STEP_BEFORE(int, fsync, (int fd), fd)
STEP_BEFORE(int, unlink, (const char *name), name)
STEP_BEFORE(int, rename, (const char *old, const char *new), old, new)
STEP_BEFORE(int, linkat, (int fromfd, const char *from, int tofd, const char *to, int flags), fromfd, from, tofd, to,
            flags)
/* The audit log is locked for each record, and those lie between the other steps. */
STEP_BEFORE(int, flock, (int fd, int operation), fd, operation)
STEP_BEFORE(ssize_t, pread, (int fd, void *buf, size_t nbytes, off_t offset), fd, buf, nbytes, offset)
