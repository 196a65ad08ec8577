#include "base/error.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MESSAGE_MAX = 2048 };

struct sandpool_error {
    sandpool_code code;
    char *message;
    char run[33];
};

static sandpool_error out_of_memory = {SANDPOOL_E_SYSTEM, (char *)"out of memory", ""};

static void replace(sandpool_error **error, int code, const char *message)
{
    sandpool_error *made = malloc(sizeof *made);
    char *line = text_line(message);
    if (made && line) {
        *made = (sandpool_error){code, line, ""};
    } else {
        free(made);
        free(line);
        made = &out_of_memory;
    }
    sandpool_error_free(*error);
    *error = made;
}

void error_set(sandpool_error **error, int code, const char *format, ...)
{
    if (!error)
        return;
    char message[MESSAGE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    replace(error, code, message);
}

void error_set_errno(sandpool_error **error, const char *format, ...)
{
    char reason_space[128];
    const char *reason = strerror_r(errno, reason_space, sizeof reason_space);
    char action[MESSAGE_MAX - sizeof reason_space];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(action, sizeof action, format, arguments);
    va_end(arguments);
    error_set(error, SANDPOOL_E_SYSTEM, "%s: %s", action, reason);
}

int fail_with(sandpool_error **error, sandpool_error **caught)
{
    int code = (*caught)->code;
    if (error) {
        sandpool_error_free(*error);
        *error = TAKE(*caught);
    }
    return code;
}

void error_set_run(sandpool_error *error, const char *id)
{
    if (error != &out_of_memory)
        snprintf(error->run, sizeof error->run, "%s", id);
}

const char *error_run(const sandpool_error *error)
{
    return error->run;
}

sandpool_code sandpool_error_code(const sandpool_error *error)
{
    return error->code;
}

const char *sandpool_error_message(const sandpool_error *error)
{
    return error->message;
}

void sandpool_error_free(sandpool_error *error)
{
    if (!error || error == &out_of_memory)
        return;
    free(error->message);
    free(error);
}
