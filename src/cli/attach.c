#include "cli/attach.h"

#include "base/files.h"
#include "base/text.h"
#include "cli/console.h"
#include "client/duplex.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>

enum { STILL_RUNNING = 256 };

struct link_up {
    struct attachment attachment;
    struct duplex duplex;
    int signals;
    bool has_passed_signal, is_raw;
    struct termios before;
};

static void link_up_free(struct link_up *own)
{
    if (own->is_raw)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &own->before);
    duplex_close(&own->duplex);
    close_p(&own->signals);
    console_finish();
}

void attach_measure_terminal(unsigned *rows, unsigned *columns)
{
    struct winsize size = {0};
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0)
        ioctl(STDIN_FILENO, TIOCGWINSZ, &size);
    *rows = size.ws_row ? size.ws_row : 24;
    *columns = size.ws_col ? size.ws_col : 80;
}

static void tell_process(const struct attachment *attachment, const char *action, const struct buffer *body)
{
    char route[64];
    snprintf(route, sizeof route, "/processes/%" PRIu64 "/%s", attachment->number, action);
    daemon_send(attachment->daemon, &(struct daemon_call){"POST", route, attachment->call.session, .body = body}, NULL,
                NULL);
}

static void pass_size(const struct attachment *attachment)
{
    AUTO(buffer_free) struct buffer body = {0};
    unsigned rows = 0;
    unsigned columns = 0;
    attach_measure_terminal(&rows, &columns);
    buffer_printf(&body, "{\"rows\":%u,\"columns\":%u}", rows, columns);
    tell_process(attachment, "resize", &body);
}

/* A process that this command started gets the first signal. Any other signal leaves the process as it is. */
static int take_signal(struct link_up *own, bool has_started_it)
{
    struct signalfd_siginfo signal;
    AUTO(buffer_free) struct buffer body = {0};
    if (read(own->signals, &signal, sizeof signal) != sizeof signal)
        return STILL_RUNNING;
    if (signal.ssi_signo == SIGWINCH) {
        if (own->attachment.has_terminal)
            pass_size(&own->attachment);
        return STILL_RUNNING;
    }
    if (!has_started_it || own->has_passed_signal)
        return 128 + (int)signal.ssi_signo;
    own->has_passed_signal = true;
    buffer_printf(&body, "{\"signal\":%u}", signal.ssi_signo);
    tell_process(&own->attachment, "signal", &body);
    return STILL_RUNNING;
}

static int read_ending(struct frame frame, sandpool_error **error)
{
    AUTO(json_object_put_p) json_object *ending = duplex_read_json(frame);
    const char *status = json_member_text(ending, "status");
    if (!*status)
        return fail(error, SANDPOOL_E_ENGINE, "%s", json_member_text(ending, "detail"));
    if (text_equal(status, "timeout") || text_equal(status, "out_of_memory"))
        console_say("the process %s", *status == 't' ? "timed out" : "ran out of memory");
    return (int)(json_member_integer(ending, "exit_code", 1) & UINT8_MAX);
}

static int take_frame(struct link_up *own, struct frame frame, sandpool_error **error)
{
    enum duplex_word word = (enum duplex_word)frame.type;
    if (word == DUPLEX_CLOSE)
        return read_ending(frame, error);
    if (word == DUPLEX_START) {
        AUTO(json_object_put_p) json_object *process = duplex_read_json(frame);
        own->attachment.number = (uint64_t)json_member_integer(process, "number", 0);
    }
    if (word != DUPLEX_DATA && word != DUPLEX_STDERR)
        return STILL_RUNNING;
    errno = own->attachment.has_terminal
                ? -write_all(STDOUT_FILENO, frame.bytes, frame.size)
                : -console_write(word == DUPLEX_DATA ? SANDPOOL_STDOUT : SANDPOOL_STDERR, frame.bytes, frame.size);
    if (errno != EPIPE)
        return errno ? fail_errno(error, "cannot write the process's output") : STILL_RUNNING;
    /* As in a pipeline, where `head` ends what writes to it. */
    AUTO(buffer_free) struct buffer body = {0};
    buffer_append_text(&body, "{\"signal\":\"PIPE\"}");
    if (text_equal(own->attachment.call.method, "POST"))
        tell_process(&own->attachment, "signal", &body);
    return 128 + SIGPIPE;
}

static int prepare(struct link_up *own, sandpool_error **error)
{
    static const int heard[] = {SIGINT, SIGTERM, SIGHUP, SIGWINCH};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT(heard); i++) {
        struct sigaction action;
        if (sigaction(heard[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&signals, heard[i]);
    }
    TRY(duplex_open(own->attachment.daemon, &own->attachment.call, &own->duplex, error));
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    if ((own->signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK)) < 0)
        return fail_errno(error, "cannot watch for signals");
    if (own->attachment.has_terminal && own->attachment.passes_stdin && tcgetattr(STDIN_FILENO, &own->before) == 0) {
        struct termios raw = own->before;
        cfmakeraw(&raw);
        own->is_raw = tcsetattr(STDIN_FILENO, TCSANOW, &raw) == 0;
    }
    if (own->is_raw && own->attachment.number)
        pass_size(&own->attachment);
    return 0;
}

int attach_run(struct attachment attachment, sandpool_error **error)
{
    AUTO(link_up_free) struct link_up own = {attachment, .signals = -1};
    int result = STILL_RUNNING;
    TRY(prepare(&own, error));
    for (bool reads_stdin = attachment.passes_stdin; result == STILL_RUNNING;) {
        struct frame frame;
        int taken = duplex_take(&own.duplex, &frame, error);
        TRY(taken);
        if (taken && (result = take_frame(&own, frame, error)) != STILL_RUNNING)
            break;
        struct pollfd polls[] = {duplex_poll(&own.duplex),
                                 {own.attachment.number ? own.signals : -1, POLLIN, 0},
                                 {reads_stdin && own.duplex.unsent.size == 0 ? STDIN_FILENO : -1, POLLIN, 0}};
        poll(polls, COUNT(polls), taken ? 0 : -1);
        duplex_send(&own.duplex);
        if (polls[2].revents)
            reads_stdin = duplex_send_from(&own.duplex, STDIN_FILENO);
        if (polls[1].revents)
            result = take_signal(&own, !attachment.number);
    }
    return result;
}
