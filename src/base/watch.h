/* The caller's side of slow work: how it cancels, and how it hears of progress. */
#pragma once

#include <sandpool/request.h>
#include <stdbool.h>

struct watch {
    int cancel_fd; /* readable once cancelled; -1 for never */
    sandpool_progress_fn *progress;
    void *context;
};

bool is_cancelled(int cancel_fd);

/* The line is made printable, so arguments may be untrusted. */
__attribute__((format(printf, 2, 3))) void watch_report(const struct watch *watch, const char *format, ...);
