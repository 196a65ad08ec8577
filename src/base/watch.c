#include "base/watch.h"

#include "base/cleanup.h"
#include "base/text.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>

bool is_cancelled(int cancel_fd)
{
    struct pollfd cancel = {.fd = cancel_fd, .events = POLLIN};
    return poll(&cancel, 1, 0) > 0;
}

void watch_report(const struct watch *watch, const char *format, ...)
{
    if (!watch->progress)
        return;
    va_list arguments;
    va_start(arguments, format);
    AUTO(free_p) char *line = text_format_line(format, arguments);
    va_end(arguments);
    if (line)
        watch->progress(watch->context, line);
}
