#include "warden/interpreter.h"

#include "base/cleanup.h"
#include "warden/host.h"
#include "warden/servers.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>

static pid_t pid;
static int control = -1;
static int display = -1;
static uint64_t started;
static uint64_t cpu_before;

void interpreter_drop(void)
{
    close_p(&control);
    close_p(&display);
}

uint64_t interpreter_number(void)
{
    /* Its end of the socket closes before its pid can be another's. */
    if (control >= 0 && poll(&(struct pollfd){.fd = control}, 1, 0) != 0)
        close_p(&control);
    return control < 0 ? 0 : started;
}

static uint64_t cpu_so_far(void)
{
    clockid_t clock = 0;
    struct timespec used;
    return clock_getcpuclockid(pid, &clock) == 0 && clock_gettime(clock, &used) == 0
               ? (uint64_t)(used.tv_sec * 1000000 + used.tv_nsec / 1000)
               : 0;
}

void interpreter_add_usage(struct usage *usage)
{
    AUTO(buffer_free) struct buffer status = {0};
    char path[32];
    /* One that has ended was counted whole. */
    usage->cpu_us += interpreter_number() ? cpu_so_far() : 0;
    usage->cpu_us -= MIN(usage->cpu_us, cpu_before);
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    const char *peak = interpreter_number() && buffer_read_file(&status, path, 1 << 16) == 0
                           ? strstr(buffer_text(&status), "\nVmHWM:")
                           : NULL;
    if (peak)
        usage->peak_kib = MAX(usage->peak_kib, strtoull(peak + strlen("\nVmHWM:"), NULL, 10));
}

static pid_t start(const struct settings *settings, const struct launch *cell)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    control = ends[0];
    started++;
    pid_t made = launch(settings,
                        &(struct launch){cell->command, cell->streams, ends[1], -1, .variables = {cell->variables[0]}});
    close(ends[1]);
    return made;
}

pid_t interpreter_begin_cell(const struct settings *settings, const struct launch *cell, const char *folder)
{
    char **last = cell->command;
    while (last[1])
        last++;
    char *path = *last;
    *last = (char *)WIRE_INTERPRETER;
    if (!interpreter_number())
        pid = start(settings, cell);
    *last = path;
    TRY(pid);
    cpu_before = cpu_so_far();
    /* An answer that nobody asked for would end this cell before it began. */
    for (int i = 0; i < 1000 && recv(control, &(char){0}, 1, MSG_DONTWAIT) > 0; i++)
        continue;
    close_p(&display);
    if ((display = memfd_create("display", MFD_CLOEXEC)) < 0)
        return -errno;
    AUTO(buffer_free) struct buffer message = {0};
    buffer_printf(&message, "%s%c%s", path, 0, folder);
    for (char **variable = cell->variables[1]; *variable; variable++)
        buffer_printf(&message, "%c%s", 0, *variable);
    if (message.failed)
        return -ENOMEM;
    const int *fds = cell->streams->fds;
    /* If this fails it has died or is stuck, which the wait for the cell finds out. */
    launch_send(control, message.data, message.size, (const int[]){fds[0], fds[1], fds[2], display}, 4);
    kill(pid, SIGCONT);
    return pid;
}

int interpreter_fd(void)
{
    return control;
}

bool interpreter_cell_ended(int *exit_code)
{
    uint8_t answer = 0;
    bool answered = recv(control, &answer, 1, MSG_DONTWAIT) == 1;
    *exit_code = answer;
    if (!answered)
        interpreter_number();
    return answered;
}

void interpreter_interrupt(void)
{
    /* The mode tells a cell that had not yet begun. The signal goes to the whole group, as Ctrl-C would. */
    fchmod(display, 0);
    if (interpreter_number())
        kill(-pid, SIGINT);
}

void interpreter_kill_others(void)
{
    pid_t spared = interpreter_number() ? pid : 0;
    children_protect(spared);
    servers_kill_others(KILL_WHAT_RUNS_STARTED);
    children_unprotect(spared);
}

void interpreter_send_display(void)
{
    AUTO(close_p) int fd = TAKE_FD(display);
    char piece[16 << 10];
    ssize_t got = 0;
    for (off_t at = 0; at < WIRE_MOST_DISPLAYED &&
                       (got = pread(fd, piece, (size_t)MIN((off_t)sizeof piece, WIRE_MOST_DISPLAYED - at), at)) > 0;
         at += got) {
        frame_write(host_outbox(), FRAME_DISPLAY, piece, (size_t)got);
        if (host_outbox()->size >= FRAME_CHUNK)
            host_flush();
    }
}
