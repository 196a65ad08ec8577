#include "warden/block.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "warden/cgroup.h"
#include "warden/children.h"
#include "warden/discard.h"
#include "warden/host.h"
#include "warden/input.h"
#include "warden/interpreter.h"
#include "warden/marks.h"
#include "warden/meter.h"
#include "warden/mounts.h"
#include "warden/notices.h"
#include "warden/paths.h"
#include "warden/proxy.h"
#include "warden/scrub.h"
#include "warden/servers.h"
#include "warden/spare.h"
#include "warden/workspace.h"

#include <fcntl.h>
#include <sandpool/request.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/statvfs.h>
#include <sys/wait.h>

#define CELLS_FOLDER "/tmp"

/* For an interrupted cell to end in, before its interpreter is killed. */
enum { INTERRUPT_GRACE_MS = 2000 };
enum { SHORT_BLOCK_MS = 10, LAST_SEND_MS = 5000, OWN_POLLS = HOST_POLLS + 3, ROOMY_PIPE = 1 << 20 };

struct outcome {
    enum ending ending;
    int value;
};

struct block {
    int64_t timeout_ms;
    char **command;
    enum wire_server server;
    uint64_t flags;
    bool takes_spare;
    struct cell *cell;   /* NULL unless it is one */
    size_t place;        /* of the interpreter that the host wants to hear of */
    int folder;          /* where it runs; -1 for the workspace */
    const char *cwd;     /* that folder's path, or "" */
    char **variables[2]; /* the session's and the run's */
    struct meter meter;
    uint64_t share_kib; /* see servers_launch */
    int64_t wall_us;
};

static const enum frame_type output_frames[2] = {FRAME_STDOUT, FRAME_STDERR};

/* Moves up to `most` bytes from a pipe to the outbox, and closes the pipe at its end. */
static size_t forward(int *pipe, enum frame_type type, size_t most)
{
    struct buffer *out = host_outbox();
    size_t start = frame_begin(out, type);
    char *room = buffer_reserve(out, most);
    if (!room)
        warden_abort("out of memory");
    ssize_t got = read(*pipe, room, most);
    if (got == 0)
        close_p(pipe);
    if (got <= 0) {
        buffer_truncate(out, start);
        return 0;
    }
    buffer_commit(out, (size_t)got);
    frame_end(out, start);
    return (size_t)got;
}

/* Forwards what was written up to now, and no more: a background process may write for ever. */
static void drain(int outputs[2])
{
    int waiting[2] = {0};
    for (int i = 0; i < 2; i++)
        if (outputs[i] >= 0)
            ioctl(outputs[i], FIONREAD, &waiting[i]);
    for (int i = 0; i < 2; i++) {
        for (size_t left = (size_t)waiting[i], moved = 1; left > 0 && moved > 0; left -= moved)
            moved = forward(&outputs[i], output_frames[i], MIN(left, FRAME_CHUNK));
        if (outputs[i] >= 0)
            discard_pipe(TAKE_FD(outputs[i]));
    }
}

static bool cancel_arrived(void)
{
    for (struct frame frame; host_take(&frame);) {
        if (frame.type == FRAME_CANCEL)
            return true;
        (frame.type == FRAME_TUNNEL ? proxy_receive : host_defer)(frame);
    }
    return false;
}

static struct outcome supervise(int outputs[2], int64_t deadline, struct block *block)
{
    bool is_cell = block->cell;
    int status = 0;
    while (!children_ended(&status)) {
        int exit_code = 0;
        if (is_cell && interpreter_cell_ended(&exit_code))
            return (struct outcome){ENDING_EXITED, exit_code};
        bool cancelled = !(block->flags & RUN_IS_FOLLOWED) && cancel_arrived();
        if (cancelled || clock_now() >= deadline)
            return (struct outcome){cancelled ? ENDING_CANCELLED : ENDING_TIMED_OUT, 0};
        /* While the host lags, the pipes fill and the code waits. */
        bool host_keeps_up = host_outbox()->size < FRAME_CHUNK;
        enum ending past_limit;
        if (meter_is_past_limit(&block->meter, !host_keeps_up, &past_limit))
            return (struct outcome){past_limit, 0};
        int64_t wake_at = MIN(deadline, meter_next_look(&block->meter));
        struct pollfd polls[OWN_POLLS + PROXY_POLLS];
        for (int i = 0; i < 2; i++)
            polls[HOST_POLLS + i] = (struct pollfd){.fd = host_keeps_up ? outputs[i] : -1, .events = POLLIN};
        polls[HOST_POLLS + 2] = (struct pollfd){.fd = is_cell ? interpreter_fd() : -1, .events = POLLIN};
        host_wait(polls, OWN_POLLS + proxy_prepare(polls + OWN_POLLS), clock_ms_until(wake_at));
        proxy_tend(polls + OWN_POLLS);
        for (int i = 0; i < 2; i++)
            if (polls[HOST_POLLS + i].revents)
                block->meter.output += forward(&outputs[i], output_frames[i], FRAME_CHUNK);
    }
    if (WIFSIGNALED(status))
        return (struct outcome){ENDING_SIGNALLED, WTERMSIG(status)};
    return (struct outcome){ENDING_EXITED, WEXITSTATUS(status)};
}

/* As a kernel would, for a program that writes and then exits. */
static void finish_sending(void)
{
    for (int64_t deadline = clock_after_ms(LAST_SEND_MS);
         !cancel_arrived() && proxy_is_sending() && clock_now() < deadline;) {
        struct pollfd polls[HOST_POLLS + PROXY_POLLS];
        host_wait(polls, HOST_POLLS + proxy_prepare(polls + HOST_POLLS), clock_ms_until(deadline));
        proxy_tend(polls + HOST_POLLS);
    }
}

/* A cell is interrupted first, which keeps its variables. */
static void stop(int outputs[2], struct block *block)
{
    const struct cell *cell = block->cell;
    if (cell)
        interpreter_interrupt();
    if (cell && supervise(outputs, clock_after_ms(INTERRUPT_GRACE_MS), block).ending != ENDING_EXITED)
        interpreter_end(cell->place);
    /* Nobody asked for a checkpoint's cell, so it must not cost the session its processes. */
    if (!cell || !(text_equal(cell->option, "save") || text_equal(cell->option, "leave")))
        interpreters_kill_others();
}

static pid_t start(const struct settings *settings, struct block *block, int outputs[2])
{
    if (block->cell)
        return interpreter_begin_cell(settings, block->cell, input_take(), outputs);
    pid_t pid = block->takes_spare ? spare_release(outputs) : 0;
    /* A Node's start would take a core from the block, and lasts too long to be done by the block's end. */
    if (pid > 0 && text_equal(block->command[0], "bash"))
        spare_order(settings, block->command);
    if (pid > 0)
        return pid;
    AUTO(streams_close) struct streams streams = STREAMS_CLOSED;
    TRY(streams_open(&streams, input_take(), outputs));
    /* Node drops what a pipe has not taken when it is told to exit, so a verdict would depend on our speed. */
    if (block->flags & RUN_ALONE)
        fcntl(outputs[0], F_SETPIPE_SZ, ROOMY_PIPE);
    char *buffered[] = {block->flags & RUN_BUFFERED ? (char *)WIRE_BUFFERED_VARIABLE : NULL, NULL};
    const struct launch program = {block->command,
                                   &streams,
                                   -1,
                                   block->folder,
                                   .variables = {block->variables[0], block->variables[1], buffered},
                                   .has_deep_stack = block->flags & RUN_DEEP_STACK};
    pid = servers_launch(block->server, streams.fds, block->flags, &block->share_kib);
    if (pid == 0)
        pid = launch(settings, &program);
    if (pid == -EAGAIN) {
        /* Earlier blocks left no room for another process, not even one that would end them. */
        servers_kill_others(KILL_WHAT_RUNS_STARTED);
        pid = launch(settings, &program);
    }
    return pid;
}

static struct outcome execute(const struct settings *settings, struct block *block)
{
    int outputs[2] = {-1, -1};
    if (block->flags & RUN_MARKS)
        marks_set(settings);
    proxy_begin_run();
    int64_t began = clock_now();
    pid_t pid = start(settings, block, outputs);
    struct outcome outcome = {ENDING_NOT_STARTED, -pid};
    if (pid > 0) {
        children_follow(pid);
        host_linger(settings->has_proxy ? 0 : SHORT_BLOCK_MS);
        meter_start(&block->meter, pid);
        outcome = supervise(outputs, clock_after_ms(block->timeout_ms), block);
        block->wall_us = clock_now() - began;
    }
    if (block->flags & RUN_ALONE)
        servers_kill_others(KILL_ALL);
    else if (ending_is_a_stop(outcome.ending))
        stop(outputs, block);
    if (settings->has_proxy && outcome.ending == ENDING_EXITED && !(block->flags & RUN_INSPECT))
        finish_sending();
    proxy_hang_up();
    drain(outputs);
    if (block->cell)
        interpreter_send_display();
    int failure = launch_failure();
    return failure < 0 ? (struct outcome){ENDING_NOT_STARTED, -failure} : outcome;
}

static void report(struct outcome outcome, uint64_t oom_kills, const struct block *block)
{
    struct buffer *out = host_outbox();
    size_t start = frame_begin(out, FRAME_ENDED);
    frame_add_number(out, outcome.ending);
    frame_add_number(out, (uint64_t)outcome.value);
    frame_add_number(out, oom_kills);
    struct usage usage = outcome.ending < ENDING_NOT_SAVED ? children_usage() : (struct usage){0};
    if (block->cell && outcome.ending < ENDING_NOT_SAVED)
        interpreter_add_usage(&usage);
    usage.peak_kib = MAX(usage.peak_kib, block->meter.seen.peak_kib);
    frame_add_number(out, MAX(usage.cpu_us, block->meter.seen.cpu_us));
    frame_add_number(out, usage.peak_kib - MIN(usage.peak_kib, block->share_kib));
    frame_add_number(out, interpreter_number(block->place));
    frame_add_number(out, (uint64_t)block->wall_us);
    frame_end(out, start);
}

static char **end_of(char **list)
{
    while (*list)
        list++;
    return list;
}

static void inspect(const struct settings *settings, struct block *block)
{
    int received = input_receive();
    report(received < 0 ? (struct outcome){ENDING_NOT_SAVED, -received} : execute(settings, block), 0, block);
    input_forget();
}

static void run_command(const struct settings *settings, struct block *block)
{
    host_receive_body(-EINVAL, NULL);
    bool may_run = !(block->flags & RUN_IF_UNCHANGED) || scrub_is_needless(settings);
    uint64_t earlier_kills = cgroup_oom_kills();
    struct outcome outcome = may_run ? execute(settings, block) : (struct outcome){ENDING_CHANGED, 0};
    input_forget();
    report(outcome, cgroup_oom_kills() - earlier_kills, block);
}

/* A Python cell needs no file. */
static void run_from_memory(const struct settings *settings, struct block *block)
{
    AUTO(close_p) int source = block->cell->source = memfd_create("cell", MFD_CLOEXEC);
    *end_of(block->command) = (char *)"";
    uint64_t earlier_kills = cgroup_oom_kills();
    int saved = host_receive_body(source < 0 ? -errno : source, NULL);
    struct outcome outcome = saved < 0 ? (struct outcome){ENDING_NOT_SAVED, -saved} : execute(settings, block);
    input_forget();
    workspace_refill_reserve();
    report(outcome, cgroup_oom_kills() - earlier_kills, block);
}

/* A cell's imports do not depend on its file, which in the workspace `git add .` would take. Gives -1 for no room. */
static int cells_folder(void)
{
    struct statvfs space;
    int folder = mount_fd(CELLS_FOLDER);
    bool has_room = folder >= 0 && faccessat(folder, ".", W_OK | X_OK, 0) == 0 && fstatvfs(folder, &space) == 0 &&
                    space.f_bavail * space.f_frsize > SANDPOOL_MAX_CODE_BYTES && space.f_favail > 0;
    return has_room ? folder : -1;
}

/* An unnamed block is saved where it runs, if it can be, so that its imports are found there. */
static void save_and_run(const struct settings *settings, struct block *block, const char *path)
{
    uint64_t flags = block->flags;
    AUTO(buffer_free) struct buffer source = {0};
    bool stays = flags & RUN_SOURCE_STAYS;
    int for_cell = block->cell && !stays ? cells_folder() : -1;
    int folder = for_cell < 0 ? block->folder : for_cell;
    const char *mount =
        folder < 0 || stays || faccessat(folder, ".", W_OK, 0) < 0 ? NULL : path_writable_mount(settings, folder);
    int home = mount ? folder : workspace_fd();
    buffer_printf(&source, "%s/%s", !mount ? settings->workspace : for_cell < 0 ? block->cwd : CELLS_FOLDER, path);
    *end_of(block->command) = flags & RUN_WHOLE_COMMAND ? NULL : source.data;
    /* For every block, since one of another language may have the same file. */
    bool wants_spare = (flags & RUN_KEEPS_SPARE) && !input_is_stored();
    block->takes_spare =
        spare_is_ready(settings, buffer_text(&source), wants_spare ? block->command : NULL) && wants_spare;
    uint64_t earlier_kills = cgroup_oom_kills();
    int saved = workspace_receive_source(source.failed ? -ENOMEM : home, path);
    AUTO(close_p)
    int opened = block->cell && saved == 0 ? openat(home, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC) : -1;
    if (block->cell && saved == 0 && (block->cell->source = opened) < 0)
        saved = -errno;
    if (saved < 0 && block->takes_spare)
        spare_drop();
    struct outcome outcome = saved < 0 ? (struct outcome){ENDING_NOT_SAVED, -saved} : execute(settings, block);
    input_forget();
    if (!stays && unlinkat(mount ? home : workspace_fd(), path, 0) == 0 &&
        (!mount || text_equal(mount, settings->workspace)))
        notices_expect_removal();
    workspace_refill_reserve();
    report(outcome, cgroup_oom_kills() - earlier_kills, block);
    if ((flags & RUN_KEEPS_SPARE) && outcome.ending == ENDING_EXITED)
        spare_order(settings, block->command);
}

static int make_and_open(const struct settings *settings, const char *folder)
{
    AUTO(place_free) struct place inside = {.folder = -1};
    AUTO(buffer_free) struct buffer path = {0};
    buffer_printf(&path, "%s/any", folder);
    TRY(path.failed ? -ENOMEM : place_find(settings, path.data, PATH_MAKE_FOLDERS, &inside));
    return TAKE_FD(inside.folder);
}

static const char *option_of(uint64_t flags)
{
    return flags & RUN_LEAVES       ? "leave"
           : flags & RUN_SAVES      ? "save"
           : flags & RUN_LOADS      ? "load"
           : flags & RUN_SALVAGES   ? "salvage"
           : flags & RUN_WANTS_DATA ? "data"
                                    : "";
}

void block_run(const struct settings *settings, struct frame *request)
{
    int64_t timeout_ms = (int64_t)frame_number(request);
    AUTO(free_p) char *path = strdup(frame_text(request));
    uint64_t flags = frame_number(request);
    uint64_t server = frame_number(request);
    AUTO(free_p) char **command = frame_list(request, 1);
    const char *given_cwd = frame_text(request);
    AUTO(free_p) char **of_session = frame_list(request, 0);
    AUTO(free_p) char **of_run = frame_list(request, 0);
    uint64_t kind = frame_number(request);
    uint64_t place = frame_number(request);
    uint64_t number = frame_number(request);
    const char *start_cwd = frame_text(request);
    struct meter meter = {.counts_all = flags & RUN_ALONE, .owns_cgroup = flags & RUN_OWNS_CGROUP};
    meter.most_cpu_ms = frame_number(request);
    meter.most_own_ms = frame_number(request);
    meter.most_output = frame_number(request);
    if (!path || !command || !of_session || !of_run || server >= WIRE_SERVERS || kind >= WIRE_CELL_KINDS ||
        place >= WIRE_INTERPRETERS || !frame_complete(request))
        warden_abort("cannot read a RUN frame");
    AUTO(buffer_free) struct buffer cwd = {0};
    AUTO(close_p) int folder = *given_cwd ? path_open_folder(settings, given_cwd, &cwd) : -1;
    bool needs_start_folder = kind && *start_cwd && (!number || interpreter_number(place) != number);
    AUTO(close_p) int start_folder = needs_start_folder ? make_and_open(settings, start_cwd) : -1;
    int unopened = *given_cwd && folder < 0 ? folder : needs_start_folder ? MIN(start_folder, 0) : 0;
    struct cell cell = {place,        number,  (enum wire_cell)kind, option_of(flags),     (enum wire_server)server,
                        start_folder, command, buffer_text(&cwd),    {of_session, of_run}, -1};
    struct block block = {timeout_ms,
                          command,
                          (enum wire_server)server,
                          flags,
                          .cell = kind ? &cell : NULL,
                          .place = place,
                          .folder = folder,
                          .cwd = buffer_text(&cwd),
                          .variables = {of_session, of_run},
                          .meter = meter};
    if (unopened) {
        host_receive_body(unopened, NULL);
        input_forget();
        report((struct outcome){ENDING_NO_FOLDER, -unopened}, 0, &block);
    } else if ((flags & RUN_WHOLE_COMMAND) && !(flags & RUN_SOURCE_STAYS)) {
        run_command(settings, &block);
    } else if (flags & RUN_INSPECT) {
        *end_of(command) = (char *)WIRE_INSPECTOR;
        inspect(settings, &block);
    } else if (kind == WIRE_PYTHON_CELL && !(flags & RUN_SOURCE_STAYS)) {
        run_from_memory(settings, &block);
    } else {
        save_and_run(settings, &block, path);
    }
}
