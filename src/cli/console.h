/* The command's stdout and stderr. A pipe or a file gets the code's bytes unchanged. A terminal gets them with
 * control characters spelled out, since through those the code could drive it. */
#pragma once

#include <sandpool/config.h>
#include <sandpool/request.h>

/* Gives 0 or -errno, which is -EINTR when a signal cut the write short. */
int console_write(sandpool_stream stream, const void *bytes, size_t size);

/* Shows a character that the code left unfinished. */
void console_finish(void);

/* One line of sandpool's own on stderr. Arguments may be untrusted. */
__attribute__((format(printf, 1, 2))) void console_say(const char *format, ...);

/* The same, as a callback. */
sandpool_progress_fn console_progress;

/* As sandpool_config_load, and says the config's warning if it has one. */
int console_load_config(const char *path, sandpool_config **config, sandpool_error **error);

/* For a negative result, says the error and gives EXIT_OWN_FAILURE. Otherwise gives 0. */
int console_exit_code(int result, const sandpool_error *error);
