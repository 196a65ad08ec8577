#include "warden/spare.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "warden/host.h"
#include "warden/launch.h"

#include <signal.h>
#include <sys/socket.h>

enum { START_TIMEOUT_MS = 1000 };

static struct {
    pid_t pid;
    int control;
    int outputs[2];
    bool ready, is_node;
    struct buffer file;
} waiting = {0, -1, {-1, -1}, .ready = false};

static bool has_worked[2], never_works[2]; /* by is_node */

void spare_drop(void)
{
    close_p(&waiting.control);
    close_p(&waiting.outputs[0]);
    close_p(&waiting.outputs[1]);
    buffer_free(&waiting.file);
    waiting.pid = 0;
    waiting.ready = false;
}

pid_t spare_pid(void)
{
    return waiting.pid;
}

void spare_order(const struct settings *settings, char **command)
{
    int ends[2];
    bool is_node = text_equal(command[0], "node");
    if (text_equal(buffer_text(&waiting.file), command[1]) || never_works[is_node])
        return;
    spare_drop();
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return;
    char *for_node[] = {command[0], (char *)"--require", (char *)WARDEN_FILES "/wait.js", command[1], NULL};
    char *for_bash[] = {(char *)"BASH_ENV=" WARDEN_FILES "/wait.bash", NULL};
    buffer_append_text(&waiting.file, command[1]);
    waiting.is_node = is_node;
    waiting.control = ends[0];
    AUTO(close_p) int control = ends[1];
    AUTO(streams_close) struct streams streams = STREAMS_CLOSED;
    if (!waiting.file.failed && streams_open(&streams, -1, waiting.outputs) == 0)
        waiting.pid = launch(settings, &(struct launch){is_node ? for_node : command, &streams, control, -1,
                                                        .variables = {is_node ? NULL : for_bash}});
    launch_failure(); /* it is no block's */
    if (waiting.pid <= 0)
        spare_drop();
}

/* Its end of the socket closes before its number can be another's. */
static bool has_gone(void)
{
    struct pollfd end = {.fd = waiting.control};
    return poll(&end, 1, 0) != 0;
}

bool spare_is_ready(const char *file)
{
    if (!waiting.pid || !text_equal(buffer_text(&waiting.file), file))
        return false;
    if (waiting.ready)
        return true;
    waiting.ready = host_await(waiting.control, &(char){0}, 1, clock_after_ms(START_TIMEOUT_MS));
    has_worked[waiting.is_node] |= waiting.ready;
    never_works[waiting.is_node] = !has_worked[waiting.is_node];
    if (!waiting.ready && !has_gone())
        kill(waiting.pid, SIGKILL);
    if (!waiting.ready)
        spare_drop();
    return waiting.ready;
}

pid_t spare_release(int outputs[2])
{
    pid_t pid = waiting.ready && send(waiting.control, "\n", 1, MSG_NOSIGNAL | MSG_DONTWAIT) == 1 ? waiting.pid : 0;
    for (int i = 0; pid && i < 2; i++)
        outputs[i] = TAKE_FD(waiting.outputs[i]);
    if (pid)
        kill(pid, SIGCONT);
    spare_drop();
    return pid;
}
