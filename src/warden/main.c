/* The warden: PID 1 of each sandbox. It serves the requests of wire/protocol.h, one at a time, and the channels
 * of wire/channels.h beside them, until its stream ends.
 *
 * It installs no signal handler. The kernel drops a signal to PID 1 that has none, so code cannot stop or kill it. */
#include "base/cleanup.h"
#include "warden/block.h"
#include "warden/changes.h"
#include "warden/children.h"
#include "warden/confine.h"
#include "warden/discard.h"
#include "warden/entries.h"
#include "warden/facts.h"
#include "warden/host.h"
#include "warden/input.h"
#include "warden/interpreter.h"
#include "warden/output.h"
#include "warden/pause.h"
#include "warden/ports.h"
#include "warden/processes.h"
#include "warden/proxy.h"
#include "warden/restore.h"
#include "warden/save.h"
#include "warden/scrub.h"
#include "warden/servers.h"
#include "warden/spare.h"
#include "warden/transfers.h"
#include "warden/usage.h"
#include "warden/watches.h"
#include "warden/workspace.h"
#include "wire/seal.h"

#include <link.h>
#include <malloc.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

static struct settings settings;

static const struct channel_kind *const channel_kinds[] = {
    &stat_channel,        &list_channel,
    &read_channel,        &write_channel,
    &make_folder_channel, &make_link_channel,
    &move_channel,        &remove_channel,
    &watch_channel,       &connect_channel,
    &start_channel,       &attach_channel,
    &egress_channel,      &end_interpreter_channel,
    &usage_channel,       NULL,
};

static void read_settings(struct frame request)
{
    settings.workspace = strdup(frame_text(&request));
    settings.home = strdup(frame_text(&request));
    settings.skeleton = strdup(frame_text(&request));
    settings.environment = frame_list(&request, 0);
    settings.writable = frame_list(&request, 0);
    settings.noexec = frame_list(&request, 0);
    for (size_t i = 0; i < WIRE_RLIMITS; i++)
        settings.rlimits[i] = frame_number(&request);
    settings.has_proxy = frame_number(&request);
    settings.ip_sockets = frame_number(&request);
    if (request.type != FRAME_SETUP || !frame_complete(&request) || !settings.workspace || !settings.home ||
        !settings.skeleton || !settings.environment || !settings.writable || !settings.noexec)
        warden_abort("cannot read the SETUP frame");
}

static int set_up(const char **step)
{
    *step = "deny IP sockets";
    TRY(settings.ip_sockets ? 0 : confine_deny_ip());
    *step = "deny IPC objects";
    TRY(settings.is_bare ? confine_deny_ipc() : 0);
    *step = "apply Landlock";
    TRY(confine_prepare(&settings));
    *step = "apply the profile's rlimits";
    TRY(facts_report(&settings));
    *step = "prepare the workspace and HOME";
    TRY(workspace_open(&settings));
    *step = "listen as a proxy";
    TRY(settings.has_proxy ? proxy_open() : 0);
    return settings.is_bare ? 0 : scrub_take_baseline(&settings);
}

/* Most of the program is libc that only the set-up uses. Pages that are needed again come back by themselves. */
static int release_constant_pages(struct dl_phdr_info *program, size_t size, void *context)
{
    (void)size, (void)context;
    for (const ElfW(Phdr) *part = program->dlpi_phdr; part < program->dlpi_phdr + program->dlpi_phnum; part++)
        if (part->p_type == PT_LOAD && !(part->p_flags & PF_W))
            syscall(SYS_madvise, program->dlpi_addr + part->p_vaddr, part->p_memsz, MADV_DONTNEED);
    return 1;
}

static void release_memory(void)
{
    malloc_trim(0);
    dl_iterate_phdr(release_constant_pages, NULL);
}

static void serve_server(struct frame *request)
{
    uint64_t kind = frame_number(request);
    AUTO(free_p) char *preload = strdup(frame_text(request));
    AUTO(free_p) char **command = frame_list(request, 0);
    bool is_in_session = frame_number(request);
    if (!preload || !command || kind >= WIRE_SERVERS || !frame_complete(request))
        warden_abort("cannot read a SERVE frame");
    int result = servers_start(&settings, (enum wire_server)kind, command, preload);
    /* What the server left as it started is no part of a clean sandbox. */
    if (!is_in_session) {
        servers_kill_others(KILL_ALL);
        if (scrub_clear(&settings) < 0 || scrub_take_baseline(&settings) < 0)
            warden_abort("cannot clear up after starting a fork server");
        release_memory();
    }
    host_done(result, "");
}

static void serve_scrub(void)
{
    const char *doubt = "";
    int result = scrub(&settings, &doubt);
    host_done(result, doubt);
}

static void serve_collect(struct frame *request)
{
    uint64_t most_files = frame_number(request);
    changes_send(workspace_fd(), most_files, frame_number(request));
}

static uint64_t count_processes(void)
{
    AUTO(buffer_free) struct buffer all = {0};
    uint64_t count = 0;
    if (!servers_are_alone(spare_pid()))
        children_list(&all);
    for (size_t i = 0; i < BUFFER_COUNT(&all, struct child); i++) {
        const struct child *child = &BUFFER_ITEMS(&all, struct child)[i];
        count += !child->is_supervisor && child->pid != spare_pid() && !interpreters_include(child->pid);
    }
    return count;
}

static void serve_survey(bool sends_files)
{
    const struct survey survey = save_files(&settings, sends_files);
    uint64_t processes = count_processes();
    size_t start = frame_begin(host_outbox(), FRAME_SURVEYED);
    frame_add_number(host_outbox(), survey.fingerprint);
    frame_add_number(host_outbox(), survey.left_out);
    frame_add_number(host_outbox(), processes);
    frame_end(host_outbox(), start);
}

static void serve(struct frame request)
{
    switch (request.type) {
    case FRAME_SERVE:
        serve_server(&request);
        break;
    case FRAME_SCRUB:
        serve_scrub();
        break;
    case FRAME_STDIN:
        host_done(input_receive(), "store stdin");
        break;
    case FRAME_RUN:
        block_run(&settings, &request);
        break;
    case FRAME_CANCEL: /* too late for its block, and no reason to lose an interpreter */
        if (!interpreters_are_running())
            servers_kill_others(KILL_WHAT_RUNS_STARTED);
        break;
    case FRAME_RESTART:
        servers_kill_others(KILL_ALL);
        host_done(0, "");
        break;
    case FRAME_COLLECT:
        serve_collect(&request);
        break;
    case FRAME_PAUSE:
        (frame_number(&request) ? pause_begin : pause_end)();
        host_done(0, "");
        break;
    case FRAME_SURVEY:
    case FRAME_SAVE:
        serve_survey(request.type == FRAME_SAVE);
        break;
    case FRAME_RESTORE:
        restore_files(&settings);
        break;
    case FRAME_UNLOAD:
        servers_end_from(WIRE_PRELOADED_SERVER);
        host_done(0, "");
        break;
    case FRAME_TUNNEL: /* its block has ended */
        break;
    default:
        warden_abort("the host sent an unknown frame");
    }
}

int main(int argc, char **argv)
{
    /* It kills every process that it can see, which anywhere else would be the user's own. */
    settings.is_bare = argc > 1 && strcmp(argv[1], WIRE_BARE_FLAG) == 0;
    if (getpid() != 1 && !settings.is_bare)
        warden_abort("it runs only as PID 1 of a sandbox");
    /* What started it may have left descriptors of the host's open. */
    closefrom(STDERR_FILENO + 1);
    host_open(argc > 1 && strcmp(argv[1], SEAL_FLAG) == 0);
    facts_note_kernel();
    if (confine_warden() < 0)
        warden_abort("the seccomp wall is missing: the kernel or the runtime refused sandpool's filter");
    if (children_open(settings.is_bare) < 0 || discard_open() < 0)
        warden_abort("cannot watch for children");

    /* On a shared host, a link could lead it to what the code may not read. */
    channels_offer(settings.is_bare ? &channel_kinds[COUNT(channel_kinds) - 1] : channel_kinds, &settings);
    read_settings(host_receive());
    const char *step = "";
    int result = set_up(&step);
    host_done(result, step);
    release_memory();
    for (;;)
        serve(host_receive());
}
