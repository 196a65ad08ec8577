#include "warden/kernel.h"

#include "base/cleanup.h"
#include "warden/channel.h"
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

void kernel_drop(void)
{
    close_p(&control);
    close_p(&display);
}

uint64_t kernel_number(void)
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

void kernel_add_usage(struct usage *usage)
{
    AUTO(buffer_free) struct buffer status = {0};
    char path[32];
    /* One that has ended was counted whole. */
    usage->cpu_us += kernel_number() ? cpu_so_far() : 0;
    usage->cpu_us -= MIN(usage->cpu_us, cpu_before);
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    const char *peak = kernel_number() && buffer_read_file(&status, path, 1 << 16) == 0
                           ? strstr(buffer_text(&status), "\nVmHWM:")
                           : NULL;
    if (peak)
        usage->peak_kib = MAX(usage->peak_kib, strtoull(peak + strlen("\nVmHWM:"), NULL, 10));
}

static pid_t start(const struct settings *settings, char **command, const struct streams *streams)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    control = ends[0];
    started++;
    pid_t made = launch(settings, command, streams, ends[1], NULL);
    close(ends[1]);
    return made;
}

pid_t kernel_begin_cell(const struct settings *settings, char **command, const struct streams *streams)
{
    char **last = command;
    while (last[1])
        last++;
    char *path = *last;
    *last = (char *)WIRE_KERNEL;
    if (!kernel_number())
        pid = start(settings, command, streams);
    *last = path;
    TRY(pid);
    cpu_before = cpu_so_far();
    /* An answer that nobody asked for would end this cell before it began. */
    for (int i = 0; i < 1000 && recv(control, &(char){0}, 1, MSG_DONTWAIT) > 0; i++)
        continue;
    close_p(&display);
    if ((display = memfd_create("display", MFD_CLOEXEC)) < 0)
        return -errno;
    /* If this fails it has died or is stuck, which the wait for the cell finds out. */
    launch_send(control, path, (const int[]){streams->fds[0], streams->fds[1], streams->fds[2], display}, 4);
    kill(pid, SIGCONT);
    return pid;
}

int kernel_fd(void)
{
    return control;
}

bool kernel_cell_ended(int *exit_code)
{
    uint8_t answer = 0;
    bool answered = recv(control, &answer, 1, MSG_DONTWAIT) == 1;
    *exit_code = answer;
    if (!answered)
        kernel_number();
    return answered;
}

void kernel_interrupt(void)
{
    /* The mode tells a cell that had not yet begun. The signal goes to the whole group, as Ctrl-C would. */
    fchmod(display, 0);
    if (kernel_number())
        kill(-pid, SIGINT);
}

void kernel_kill_others(void)
{
    children_protect(pid);
    servers_kill_others();
    children_unprotect(pid);
}

void kernel_send_display(void)
{
    AUTO(close_p) int fd = TAKE_FD(display);
    char piece[16 << 10];
    ssize_t got = 0;
    for (off_t at = 0; at < WIRE_MOST_DISPLAYED &&
                       (got = pread(fd, piece, (size_t)MIN((off_t)sizeof piece, WIRE_MOST_DISPLAYED - at), at)) > 0;
         at += got) {
        frame_write(channel_outbox(), FRAME_DISPLAY, piece, (size_t)got);
        if (channel_outbox()->size >= FRAME_CHUNK)
            channel_flush();
    }
}
