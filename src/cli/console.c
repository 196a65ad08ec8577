#include "cli/console.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "config/config.h"

#include <poll.h>
#include <stdarg.h>

static struct text_decoder decoders[2];
static _Atomic bool line_is_open; /* where stderr goes */

/* Not write_all: a reader that has stopped reading must not keep Ctrl-C from working. */
static int write_until_signal(int fd, const char *bytes, size_t size)
{
    while (size > 0) {
        if (interrupt_came())
            return -EINTR;
        ssize_t written = write(fd, bytes, size);
        if (written < 0 && (errno != EAGAIN || poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1) < 0))
            return -errno;
        if (written > 0) {
            bytes += written;
            size -= (size_t)written;
        }
    }
    return 0;
}

static int show(int fd, const struct buffer *text)
{
    AUTO(buffer_free) struct buffer shown = {0};
    text_escape(buffer_text(text), text->size, "\n\r\t", &shown);
    return text->failed || shown.failed ? -ENOMEM : write_until_signal(fd, shown.data, shown.size);
}

int console_write(sandpool_stream stream, const void *bytes, size_t size)
{
    int fd = stream == SANDPOOL_STDOUT ? STDOUT_FILENO : STDERR_FILENO;
    bool terminal = isatty(fd);
    if (size > 0 && (terminal || fd == STDERR_FILENO))
        line_is_open = ((const char *)bytes)[size - 1] != '\n';
    if (!terminal)
        return write_until_signal(fd, bytes, size);
    AUTO(buffer_free) struct buffer text = {0};
    text_decode(&decoders[fd - STDOUT_FILENO], bytes, size, &text);
    return show(fd, &text);
}

void console_finish(void)
{
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        AUTO(buffer_free) struct buffer text = {0};
        text_decode_end(&decoders[fd - STDOUT_FILENO], &text);
        show(fd, &text);
    }
}

void console_say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO(free_p) char *line = text_format_line(format, arguments);
    va_end(arguments);
    fprintf(stderr, "%ssandpool: %s\n", line_is_open ? "\n" : "", line ? line : "out of memory");
    line_is_open = false;
}

int console_exit_code(int result, const sandpool_error *error)
{
    if (result < 0)
        console_say("%s", sandpool_error_message(error));
    return result < 0 ? EXIT_OWN_FAILURE : 0;
}

void console_progress(void *context, const char *line)
{
    (void)context;
    console_say("%s", line);
}

int console_load_config(const char *path, sandpool_config **config, sandpool_error **error)
{
    TRY(sandpool_config_load(path, config, error));
    if ((*config)->warning)
        console_say("%s", (*config)->warning);
    return 0;
}
