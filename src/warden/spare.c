#include "warden/spare.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "warden/host.h"
#include "warden/launch.h"
#include "warden/programs.h"

#include <signal.h>
#include <sys/socket.h>

/* A first start that takes longer turns spares off for good, so a busy host must not reach this. */
enum { START_TIMEOUT_MS = 5000 };

struct spare {
    pid_t pid;
    int control;
    int outputs[2];
    bool ready, is_node;
    struct buffer file;
};

#define NO_SPARE \
    { \
        .control = -1, .outputs = { -1, -1 } \
    }

/* The second exists only while a block waits for the first. */
static struct spare waiting = NO_SPARE, following = NO_SPARE;

static bool has_worked[2], never_works[2]; /* by is_node */

static void drop(struct spare *spare)
{
    close_p(&spare->control);
    close_p(&spare->outputs[0]);
    close_p(&spare->outputs[1]);
    buffer_free(&spare->file);
    *spare = (struct spare)NO_SPARE;
}

void spare_drop(void)
{
    drop(&waiting);
    drop(&following);
}

pid_t spare_pid(void)
{
    return waiting.pid;
}

static void start(const struct settings *settings, char **command, struct spare *spare)
{
    int ends[2];
    drop(spare);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return;
    char *for_node[] = {command[0], (char *)"--require", (char *)WARDEN_FILES "/wait.js", command[1], NULL};
    char *for_bash[] = {(char *)"BASH_ENV=" WARDEN_FILES "/wait.bash", NULL};
    buffer_append_text(&spare->file, command[1]);
    spare->is_node = text_equal(command[0], "node");
    spare->control = ends[0];
    AUTO(close_p) int control = ends[1];
    AUTO(streams_close) struct streams streams = STREAMS_CLOSED;
    const struct launch program = {spare->is_node ? for_node : command,
                                   &streams,
                                   control,
                                   -1,
                                   .variables = {spare->is_node ? NULL : for_bash},
                                   .file = program_find(settings, (char *[]){NULL}, command[0])};
    if (!spare->file.failed && streams_open(&streams, -1, spare->outputs) == 0)
        spare->pid = launch(settings, &program);
    launch_failure(); /* it is no block's */
    if (spare->pid <= 0)
        drop(spare);
}

static bool is_for(const char *file)
{
    return waiting.pid && text_equal(buffer_text(&waiting.file), file);
}

void spare_order(const struct settings *settings, char **command)
{
    if (!is_for(command[1]) && !never_works[text_equal(command[0], "node")])
        start(settings, command, &waiting);
}

/* With no `events`, whether it has gone. Its end of the socket closes before its number can be another's. */
static bool has_news(short events)
{
    return poll(&(struct pollfd){waiting.control, events, 0}, 1, 0) != 0;
}

bool spare_is_ready(const struct settings *settings, const char *file, char **command)
{
    if (!is_for(file))
        return false;
    if (waiting.ready)
        return true;
    /* Blocks that come back to back would each wait for a whole start. */
    if (command && !waiting.is_node && has_worked[false] && !has_news(POLLIN))
        start(settings, command, &following);
    waiting.ready = host_await(waiting.control, &(char){0}, 1, clock_after_ms(START_TIMEOUT_MS));
    has_worked[waiting.is_node] |= waiting.ready;
    never_works[waiting.is_node] = !has_worked[waiting.is_node];
    if (!waiting.ready && !has_news(0))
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
    drop(&waiting);
    waiting = following;
    following = (struct spare)NO_SPARE;
    return pid;
}
