#include "warden/servers.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "warden/children.h"
#include "warden/discard.h"
#include "warden/host.h"
#include "warden/launch.h"
#include "warden/usage.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/socket.h>

enum { FORK_TIMEOUT_MS = 1000 };

struct server {
    pid_t pid; /* 0 for none */
    int control;
    int job;     /* to the fork that is waiting or on order; -1 for none */
    pid_t spare; /* that fork, once it has been heard from */
    uint64_t anonymous_kib;
};

static struct server servers[WIRE_SERVERS];
static bool one_was_lost;

static void drop_spare(struct server *server)
{
    children_unprotect(server->spare);
    server->spare = 0;
    close_p(&server->job);
}

static void drop(struct server *server)
{
    if (children_unprotect(server->pid))
        kill(server->pid, SIGKILL);
    drop_spare(server);
    close_p(&server->control);
    server->pid = 0;
}

static void order_spare(struct server *server)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return;
    server->job = ends[0];
    launch_send(server->control, ".", 1, &ends[1], 1); /* a failure shows when the answer is awaited */
    close(ends[1]);
}

/* Waits for the fork on order. The server may have had no room for one, and that is no fault. */
static void await_spare(struct server *server)
{
    if (!server->pid || server->job < 0 || server->spare)
        return;
    int64_t deadline = clock_after_ms(FORK_TIMEOUT_MS);
    pid_t spare = 0;
    if (children_is_protected(server->pid))
        kill(server->pid, SIGCONT);
    if (!host_await(server->control, &(char){0}, 1, deadline)) {
        one_was_lost = true;
        drop(server);
    } else if (host_await(server->job, &spare, sizeof spare, deadline) && spare > 1) {
        children_protect(server->spare = spare);
        /* If it has died and been reaped meanwhile, the number may be another's by now. */
        if (poll(&(struct pollfd){.fd = server->job, .events = POLLIN}, 1, 0) != 0)
            drop_spare(server);
    } else {
        drop_spare(server);
    }
}

static pid_t launch_from(struct server *server, const char *job, const int *descriptors, size_t count)
{
    if (server->pid && server->job < 0)
        order_spare(server);
    await_spare(server);
    if (!server->spare)
        return 0;
    pid_t pid = children_is_protected(server->spare) && launch_send(server->job, job, 1, descriptors, count)
                    ? server->spare
                    : 0;
    if (pid)
        kill(pid, SIGCONT);
    drop_spare(server);
    order_spare(server);
    return pid;
}

static pid_t start_process(const struct settings *settings, enum wire_server kind, char **command, int control)
{
    /* The same kinds of file as a block gets, since Python looks at them as it starts. */
    AUTO(close_p) int input = open("/dev/null", O_RDONLY | O_CLOEXEC);
    int ends[2];
    if (input < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    AUTO(close_p) int output = ends[1];
    discard_pipe(ends[0]);
    if (kind == WIRE_CELL_SERVER) {
        pid_t pid = launch_from(&servers[WIRE_PRELOADED_SERVER], "s", (const int[]){input, output, output, control}, 4);
        return pid ? pid : -ESRCH;
    }
    return launch(settings, &(struct launch){command, &(struct streams){{input, output, output}}, control, -1,
                                             .variables = {(char *[]){(char *)"SANDPOOL_FORK_SERVER=1", NULL}}});
}

void servers_end_from(enum wire_server kind)
{
    for (; kind < WIRE_SERVERS; kind++) {
        /* Its waiting fork ends by itself, once it finds its socket closed. */
        await_spare(&servers[kind]);
        if (servers[kind].pid)
            drop(&servers[kind]);
    }
}

int servers_start(const struct settings *settings, enum wire_server kind, char **command, const char *preload)
{
    if (kind == WIRE_NO_SERVER) {
        servers_end_from(WIRE_PLAIN_SERVER);
        return 0;
    }
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    struct server *server = &servers[kind];
    if (kind != WIRE_CELL_SERVER)
        dprintf(ends[0], " %s", preload);
    *server = (struct server){.pid = start_process(settings, kind, command, ends[1]), .control = ends[0], .job = -1};
    close(ends[1]);
    if (server->pid > 0)
        children_protect(server->pid);
    if (server->pid < 0 || !host_await(server->control, &(char){0}, 1, clock_after_ms(WIRE_SERVER_START_MS))) {
        drop(server);
        return -ENOEXEC;
    }
    server->anonymous_kib = usage_status_kib(server->pid, "\nRssAnon:");
    order_spare(server);
    await_spare(server);
    return 0;
}

pid_t servers_launch(enum wire_server kind, const int streams[3], uint64_t flags, uint64_t *share_kib)
{
    const char *job = flags & RUN_INSPECT ? "i" : flags & RUN_DEEP_STACK ? "d" : flags & RUN_BUFFERED ? "b" : ".";
    for (; kind > WIRE_NO_SERVER; kind--) {
        pid_t pid = launch_from(&servers[kind], job, streams, 3);
        uint64_t held = servers[kind].anonymous_kib;
        if (pid) {
            *share_kib = held - MIN(held, servers[WIRE_PLAIN_SERVER].anonymous_kib);
            return pid;
        }
    }
    return 0;
}

pid_t servers_launch_interpreter(const int descriptors[5])
{
    return launch_from(&servers[WIRE_CELL_SERVER], ".", descriptors, 5);
}

static void await_spares(void)
{
    for (size_t i = 0; i < WIRE_SERVERS; i++)
        await_spare(&servers[i]);
}

bool servers_are_alone(pid_t besides)
{
    await_spares();
    return children_only_protected(besides);
}

void servers_kill_others(enum kill_scope scope)
{
    await_spares();
    children_kill_unprotected(scope);
}

bool servers_all_well(void)
{
    for (size_t i = 0; i < WIRE_SERVERS; i++)
        if (servers[i].pid && (!children_is_protected(servers[i].pid) || !children_is_protected(servers[i].spare)))
            return false;
    return !one_was_lost;
}
