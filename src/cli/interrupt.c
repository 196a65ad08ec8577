#include "cli/interrupt.h"

#include "base/cleanup.h"
#include "base/clock.h"

#include <signal.h>

static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
static struct sigaction earlier[COUNT(signals)];
static sandpool_request *volatile target;
static volatile sig_atomic_t came;

static void on_signal(int signal)
{
    (void)signal;
    /* Not at once, since some programs send one signal twice. */
    static int64_t first;
    if (came && clock_now() - first > 1000000)
        _exit(128 + SIGINT);
    first = came ? first : clock_now();
    came = true;
    sandpool_request_cancel(target);
}

void interrupt_cancels(sandpool_request *request)
{
    if (request)
        target = request;
    for (size_t i = 0; i < COUNT(signals); i++) {
        if (!request) {
            sigaction(signals[i], &earlier[i], NULL);
            continue;
        }
        sigaction(signals[i], NULL, &earlier[i]);
        /* Without SA_RESTART, so that a write to a stalled reader returns. nohup keeps its meaning. */
        if (signals[i] != SIGHUP || earlier[i].sa_handler != SIG_IGN)
            sigaction(signals[i], &(struct sigaction){.sa_handler = on_signal}, NULL);
    }
}

bool interrupt_came(void)
{
    return came;
}
