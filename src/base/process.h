/* Other programs on this host. Each gets a session of its own, so that Ctrl-C does not reach it and its whole group can
 * be ended. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <stdint.h>
#include <sys/types.h>

/* Both lists end with NULL, and a NULL `environment` is this process's. Gives the pid, or -errno. */
pid_t process_start(const char *const *command, const char *const *environment, const int streams[3]);

/* Waits until it ends, the deadline passes or `cancel_fd` is readable, and then kills what is left of its group.
 * Gives its exit code, 128 and the signal, -ETIMEDOUT or -ECANCELED. */
int process_finish(pid_t pid, int64_t deadline, int cancel_fd);

struct errand {
    const char *const *command;
    const char *input;
    int64_t timeout_ms;
    int cancel_fd;
    bool wants_stderr; /* among the output; otherwise it is dropped */
};

/* Runs a program to its end, and appends the last 64 KiB of its output. Gives its exit code. */
int process_run(const struct errand *errand, struct buffer *output, sandpool_error **error);
