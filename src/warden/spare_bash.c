#include "warden/spare_bash.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "warden/host.h"
#include "warden/launch.h"

#include <signal.h>
#include <sys/socket.h>

enum { START_TIMEOUT_MS = 1000 };

static struct {
    pid_t pid;
    int control;
    int outputs[2];
    bool ready;
} waiting = {0, -1, {-1, -1}, false};

static bool has_worked, never_works;

void spare_bash_drop(void)
{
    close_p(&waiting.control);
    close_p(&waiting.outputs[0]);
    close_p(&waiting.outputs[1]);
    waiting.pid = 0;
    waiting.ready = false;
}

pid_t spare_bash_pid(void)
{
    return waiting.pid;
}

void spare_bash_order(const struct settings *settings, char **command)
{
    int ends[2];
    if (waiting.pid || never_works || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return;
    waiting.control = ends[0];
    AUTO(close_p) int control = ends[1];
    AUTO(streams_close) struct streams streams = STREAMS_CLOSED;
    if (streams_open(&streams, -1, waiting.outputs) == 0)
        waiting.pid = launch(
            settings, &(struct launch){command, &streams, control, -1,
                                       .variables = {(char *[]){(char *)"BASH_ENV=" WARDEN_FILES "/wait.bash", NULL}}});
    launch_failure(); /* it is no block's */
    if (waiting.pid <= 0)
        spare_bash_drop();
}

/* Its end of the socket closes before its number can be another's. */
static bool has_gone(void)
{
    struct pollfd end = {.fd = waiting.control};
    return poll(&end, 1, 0) != 0;
}

bool spare_bash_is_ready(void)
{
    if (!waiting.pid || waiting.ready)
        return waiting.ready;
    waiting.ready = host_await(waiting.control, &(char){0}, 1, clock_after_ms(START_TIMEOUT_MS));
    has_worked |= waiting.ready;
    never_works = !has_worked;
    if (!waiting.ready && !has_gone())
        kill(waiting.pid, SIGKILL);
    if (!waiting.ready)
        spare_bash_drop();
    return waiting.ready;
}

pid_t spare_bash_release(int outputs[2])
{
    pid_t pid = waiting.ready && send(waiting.control, "\n", 1, MSG_NOSIGNAL | MSG_DONTWAIT) == 1 ? waiting.pid : 0;
    for (int i = 0; pid && i < 2; i++)
        outputs[i] = TAKE_FD(waiting.outputs[i]);
    if (pid)
        kill(pid, SIGCONT);
    spare_bash_drop();
    return pid;
}
