#include "warden/interpreter.h"

#include "base/cleanup.h"
#include "warden/discard.h"
#include "warden/host.h"
#include "warden/servers.h"
#include "warden/usage.h"
#include "warden/workspace.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>

struct interpreter {
    uint64_t number; /* 0 for none, and then the rest means nothing */
    pid_t pid;
    int control;
    int outputs[2], display; /* -1 for Python */
};

static struct interpreter interpreters[WIRE_INTERPRETERS];
static struct interpreter *current = interpreters;
static int display = -1;
static uint64_t started;
static uint64_t cpu_before;

static void forget(struct interpreter *interpreter)
{
    close_p(&interpreter->control);
    close_p(&interpreter->outputs[0]);
    close_p(&interpreter->outputs[1]);
    close_p(&interpreter->display);
    interpreter->number = 0;
}

/* A child of its own may keep its end of the socket open. */
static bool is_alive(struct interpreter *interpreter)
{
    siginfo_t ending = {0};
    if (interpreter->number &&
        (poll(&(struct pollfd){.fd = interpreter->control}, 1, 0) != 0 ||
         waitid(P_PID, (id_t)interpreter->pid, &ending, WEXITED | WNOHANG | WNOWAIT) < 0 || ending.si_pid))
        forget(interpreter);
    return interpreter->number;
}

uint64_t interpreter_number(size_t place)
{
    return is_alive(&interpreters[place]) ? interpreters[place].number : 0;
}

bool interpreters_are_running(void)
{
    bool found = false;
    for (size_t i = 0; i < COUNT(interpreters); i++)
        found |= is_alive(&interpreters[i]);
    return found;
}

bool interpreters_include(pid_t pid)
{
    for (size_t i = 0; i < COUNT(interpreters); i++)
        if (interpreters[i].number && interpreters[i].pid == pid)
            return true;
    return false;
}

void interpreter_end(size_t place)
{
    if (!is_alive(&interpreters[place]))
        return;
    kill(-interpreters[place].pid, SIGKILL);
    forget(&interpreters[place]);
}

static void end_on_request(struct channel *channel, const struct settings *settings, struct frame *request)
{
    (void)settings;
    interpreter_end(frame_number(request) % WIRE_INTERPRETERS);
    channel_finish(channel, 0, 0);
}

const struct channel_kind end_interpreter_channel = {CHANNEL_END_INTERPRETER, sizeof(struct channel),
                                                     .open = end_on_request};

static uint64_t cpu_so_far(void)
{
    clockid_t clock = 0;
    struct timespec used;
    return clock_getcpuclockid(current->pid, &clock) == 0 && clock_gettime(clock, &used) == 0
               ? (uint64_t)(used.tv_sec * 1000000 + used.tv_nsec / 1000)
               : 0;
}

void interpreter_add_usage(struct usage *usage)
{
    bool is_running = is_alive(current);
    /* One that has ended was counted whole. */
    usage->cpu_us += is_running ? cpu_so_far() : 0;
    usage->cpu_us -= MIN(usage->cpu_us, cpu_before);
    uint64_t peak_kib = is_running ? usage_status_kib(current->pid, "\nVmHWM:") : 0;
    usage->peak_kib = MAX(usage->peak_kib, peak_kib);
}

static char **last_word(char **command)
{
    while (command[1])
        command++;
    return command;
}

static pid_t launch_interpreter(const struct settings *settings, const struct cell *cell, const struct launch *order)
{
    static const char *const scripts[] = {
        [WIRE_PYTHON_CELL] = WARDEN_FILES "/python/sandpool_interpreter.py",
        [WIRE_NODE_CELL] = WARDEN_FILES "/cells.js",
        [WIRE_BASH_CELL] = WARDEN_FILES "/cells.bash",
    };
    const int *fds = order->streams->fds;
    pid_t pid = cell->server == WIRE_CELL_SERVER
                    ? servers_launch_interpreter((const int[]){fds[0], fds[1], fds[2], order->control, order->folder})
                    : 0;
    char **last = last_word(cell->command);
    char *path = *last;
    *last = (char *)scripts[cell->kind];
    pid = pid ? pid : launch(settings, order);
    *last = path;
    return pid;
}

static int start(const struct settings *settings, const struct cell *cell, const struct streams *streams)
{
    int folder = cell->start_folder < 0 ? workspace_fd() : cell->start_folder;
    bool is_python = cell->kind == WIRE_PYTHON_CELL;
    int ends[2];
    if (socketpair(AF_UNIX, (is_python ? SOCK_SEQPACKET : SOCK_STREAM) | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    AUTO(close_p) int other_end = ends[1];
    *current = (struct interpreter){++started, -1, ends[0], {-1, -1}, -1};
    if (!is_python && ((current->display = memfd_create("display", MFD_CLOEXEC)) < 0 ||
                       fcntl(current->display, F_SETFL, O_APPEND) < 0))
        return -errno;
    return current->pid = launch_interpreter(settings, cell,
                                             &(struct launch){cell->command, streams, other_end, folder,
                                                              .variables = {cell->variables[0]},
                                                              .display = is_python ? 0 : current->display});
}

/* Between cells, the lasting pipes are read and dropped like any others. */
static int lend_lasting_streams(int outputs[2])
{
    for (int i = 0; i < 2; i++) {
        if (current->outputs[i] < 0)
            current->outputs[i] = TAKE_FD(outputs[i]);
        discard_stop(current->outputs[i]);
        if ((outputs[i] = fcntl(current->outputs[i], F_DUPFD_CLOEXEC, 0)) < 0)
            return -errno;
    }
    if (ftruncate(current->display, 0) < 0 || fchmod(current->display, S_IRUSR | S_IWUSR) < 0)
        return -errno;
    return (display = fcntl(current->display, F_DUPFD_CLOEXEC, 0)) < 0 ? -errno : 0;
}

static int send_order(const struct cell *cell, const int streams[3])
{
    AUTO(buffer_free) struct buffer order = {0};
    buffer_printf(&order, "%s%c%s%c%s%c", *last_word(cell->command), 0, cell->folder, 0, cell->option, 0);
    for (char **variable = cell->variables[1]; *variable; variable++)
        buffer_printf(&order, "%s%c", *variable, 0);
    buffer_append(&order, "", 1);
    if (order.failed)
        return -ENOMEM;
    /* An answer that nobody asked for would end this cell before it began. */
    for (int i = 0; i < 1000 && recv(current->control, &(char){0}, 1, MSG_DONTWAIT) > 0; i++)
        continue;
    /* If this fails it has died or is stuck, which the wait for the cell finds out. */
    if (cell->kind == WIRE_PYTHON_CELL)
        launch_send(current->control, order.data, order.size,
                    (const int[]){streams[0], streams[1], streams[2], display, cell->source}, 5);
    else
        send(current->control, order.data, order.size, MSG_NOSIGNAL | MSG_DONTWAIT);
    kill(current->pid, SIGCONT);
    return 0;
}

pid_t interpreter_begin_cell(const struct settings *settings, const struct cell *cell, int input, int outputs[2])
{
    AUTO(streams_close) struct streams streams = {{input, -1, -1}};
    bool is_python = cell->kind == WIRE_PYTHON_CELL;
    current = &interpreters[cell->place];
    close_p(&display);
    if (current->number != cell->number)
        interpreter_end(cell->place);
    bool is_new = !is_alive(current);
    TRY(is_new || is_python ? streams_open(&streams, input, outputs) : 0);
    int result = is_new ? start(settings, cell, &streams) : 0;
    if (result < 0 && current->number)
        forget(current);
    TRY(result);
    cpu_before = cpu_so_far();
    if (is_python && (display = memfd_create("display", MFD_CLOEXEC)) < 0)
        return -errno;
    TRY(is_python ? 0 : lend_lasting_streams(outputs));
    TRY(send_order(cell, streams.fds));
    return current->pid;
}

int interpreter_fd(void)
{
    return current->number ? current->control : -1;
}

bool interpreter_cell_ended(int *exit_code)
{
    uint8_t answer = 0;
    ssize_t got = recv(interpreter_fd(), &answer, 1, MSG_DONTWAIT);
    *exit_code = answer;
    if (got == 0 || (got < 0 && errno != EAGAIN))
        is_alive(current);
    return got == 1;
}

void interpreter_interrupt(void)
{
    /* The signal goes to the whole group, as Ctrl-C would. */
    fchmod(display, 0);
    if (is_alive(current))
        kill(-current->pid, SIGINT);
}

void interpreters_kill_others(void)
{
    pid_t spared[WIRE_INTERPRETERS];
    for (size_t i = 0; i < COUNT(spared); i++)
        children_protect(spared[i] = is_alive(&interpreters[i]) ? interpreters[i].pid : 0);
    servers_kill_others(KILL_WHAT_RUNS_STARTED);
    for (size_t i = 0; i < COUNT(spared); i++)
        children_unprotect(spared[i]);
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
