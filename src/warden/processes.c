#include "warden/processes.h"

#include "base/cleanup.h"
#include "warden/cgroup.h"
#include "warden/children.h"
#include "warden/host.h"
#include "warden/output.h"
#include "warden/paths.h"
#include "warden/pause.h"
#include "warden/programs.h"
#include "warden/supervisor.h"

#include <signal.h>
#include <sys/param.h>
#include <sys/wait.h>

enum { SHORT_PROCESS_MS = 5 };

struct process {
    struct channel channel;
    pid_t supervisor; /* 0 once it has been reaped */
    int reports;
    pid_t pid, group; /* 0 until it has started */
    struct output *output;
    bool has_exited, is_ungrouped;
    enum exit_cause cause;
    uint64_t earlier_kills;
    int64_t timeout, life_end, kill_at; /* the first is for the process itself, and the second for what it leaves;
                                         * all are by pause_clock */
};

static int begin_process(struct process *process, const struct settings *settings, struct frame *request,
                         enum start_step *step)
{
    unsigned flags = (unsigned)frame_number(request);
    process->timeout = pause_clock() + (int64_t)frame_number(request) * 1000;
    process->life_end = pause_clock() + (int64_t)frame_number(request) * 1000;
    uint64_t rows = frame_number(request);
    uint64_t columns = frame_number(request);
    const char *cwd = frame_text(request);
    AUTO(free_p) char **variables = frame_list(request, 0);
    AUTO(free_p) char **command = frame_list(request, 0);
    if (!variables || !command)
        return -ENOMEM;
    AUTO(buffer_free) struct buffer absolute = {0};
    AUTO(close_p) int folder = path_open_folder(settings, cwd, &absolute);
    *step = folder < 0 ? STEP_FOLDER : STEP_RESOURCES;
    TRY(folder);
    AUTO(streams_close) struct streams streams = STREAMS_CLOSED;
    TRY(output_open(process->channel.id, flags, &streams, &process->output));
    output_resize(process->output, rows, columns);
    process->is_ungrouped = flags & START_UNGROUPED;
    process->earlier_kills = cgroup_oom_kills();
    const struct launch launch = {command,
                                  &streams,
                                  -1,
                                  folder,
                                  {variables},
                                  .is_shell_line = flags & START_SHELL,
                                  .has_terminal = flags & START_TERMINAL,
                                  .is_ungrouped = flags & START_UNGROUPED,
                                  .file = program_find(settings, variables, flags & START_SHELL ? "bash" : command[0])};
    pid_t supervisor = supervisor_start(settings, &launch, &process->reports);
    TRY(supervisor);
    process->supervisor = supervisor;
    process->group = process->is_ungrouped ? supervisor : 0;
    children_add_supervisor(&process->supervisor);
    if ((flags & (START_FOLLOWED | START_STDIN | START_TERMINAL)) == START_FOLLOWED)
        host_linger(SHORT_PROCESS_MS);
    return 0;
}

static void open_process(struct channel *channel, const struct settings *settings, struct frame *request)
{
    struct process *process = (struct process *)channel;
    enum start_step step = STEP_RESOURCES;
    process->reports = -1;
    process->kill_at = INT64_MAX;
    int result = children_may_add_supervisor() ? begin_process(process, settings, request, &step) : -EAGAIN;
    if (result < 0)
        channel_finish(channel, result, step);
}

static void terminate(struct process *process, enum exit_cause cause)
{
    if (process->kill_at != INT64_MAX)
        return;
    process->cause = cause;
    process->kill_at = pause_clock() + TERMINATE_GRACE_MS * 1000;
    children_signal_tree(process->supervisor, SIGTERM);
    children_signal_tree(process->supervisor, SIGCONT);
}

static void hear_process(struct channel *channel, struct frame *frame)
{
    struct process *process = (struct process *)channel;
    uint64_t first = frame_says(frame, CHANNEL_TERMINATE) ? 0 : frame_number(frame);
    if (frame_says(frame, CHANNEL_TERMINATE))
        terminate(process, EXIT_TERMINATED);
    else if (frame_says(frame, CHANNEL_RESIZE))
        output_resize(process->output, first, frame_number(frame));
    else if (process->pid && process->supervisor && children_supervisor_of(process->pid) == process->supervisor)
        kill(process->is_ungrouped ? process->pid : -process->pid, (int)first);
}

static void note_exit(struct process *process, int status)
{
    AUTO(buffer_free) struct buffer exit = {0};
    int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    int code = signal ? 128 + signal : WEXITSTATUS(status);
    /* A shell passes its child's death on as the same number. */
    bool out_of_memory = !process->cause && code == 128 + SIGKILL && cgroup_oom_kills() > process->earlier_kills;
    size_t start = word_begin(&exit, CHANNEL_EXIT);
    frame_add_number(&exit, out_of_memory ? EXIT_OUT_OF_MEMORY : process->cause);
    frame_add_number(&exit, (uint64_t)code);
    frame_add_number(&exit, (uint64_t)signal);
    frame_end(&exit, start);
    buffer_append(&process->channel.backlog.bytes, exit.data, exit.size);
    process->channel.backlog.bytes.failed |= exit.failed;
    output_end(process->output, &exit);
    host_linger(0);
    process->has_exited = true;
    process->timeout = INT64_MAX;
}

static void note_start(struct process *process, pid_t pid)
{
    process->pid = pid;
    process->group = process->group ? process->group : pid;
    channel_say_ready(&process->channel, (uint64_t)pid);
}

static void read_reports(struct process *process)
{
    struct supervisor_report report;
    ssize_t got = 0;
    while (!process->channel.is_finished && (got = read(process->reports, &report, sizeof report)) == sizeof report) {
        if (process->pid)
            note_exit(process, report.value);
        else if (report.value < 0)
            channel_finish(&process->channel, report.value, report.pid < 0 ? STEP_RESOURCES : STEP_PROGRAM);
        else
            note_start(process, report.pid);
    }
    if (got != 0)
        return;
    close_p(&process->reports);
    /* If the supervisor was killed, the process has gone with it. What that started would now have no deadline. */
    if (process->pid && !process->has_exited)
        kill(-process->group, SIGKILL);
    if (!process->pid)
        channel_finish(&process->channel, -EINTR, STEP_RESOURCES);
    else if (!process->has_exited)
        note_exit(process, SIGKILL);
}

static void keep_deadlines(struct process *process)
{
    if (pause_clock() >= MIN(process->timeout, process->life_end))
        terminate(process, EXIT_TIMED_OUT);
    if (pause_clock() < process->kill_at) {
        channel_wait_until(pause_real_time(process->kill_at == INT64_MAX ? MIN(process->timeout, process->life_end)
                                                                         : process->kill_at));
        return;
    }
    children_kill_tree(&process->supervisor);
}

static void step_process(struct channel *channel)
{
    struct process *process = (struct process *)channel;
    if (channel->is_ready && process->reports >= 0)
        read_reports(process);
    if (channel->is_finished)
        return;
    if (process->reports >= 0)
        keep_deadlines(process);
    channel_wait_for(channel, process->reports, POLLIN);
    if (!output_step(process->output, channel) && process->reports < 0)
        channel_finish(channel, 0, 0);
}

static void close_process(struct channel *channel)
{
    struct process *process = (struct process *)channel;
    children_kill_tree(&process->supervisor);
    close_p(&process->reports);
    output_release(process->output);
}

const struct channel_kind start_channel = {CHANNEL_START, sizeof(struct process), open_process,
                                           hear_process,  step_process,           close_process};
