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
    bool is_shortage;
    char name[32]; /* empty for that of its code */
};

static sandpool_error out_of_memory = {SANDPOOL_E_SYSTEM, (char *)"out of memory", "", true, ""};

static void replace(sandpool_error **error, int code, const char *message)
{
    sandpool_error *made = malloc(sizeof *made);
    char *line = text_line(message);
    if (made && line) {
        *made = (sandpool_error){code, line, "", false, ""};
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

void error_set_name(sandpool_error **error, const char *name)
{
    if (error && *error != &out_of_memory)
        snprintf((*error)->name, sizeof(*error)->name, "%s", name);
}

void error_mark_shortage(sandpool_error **error)
{
    if (error && *error != &out_of_memory)
        (*error)->is_shortage = true;
}

static const char *remedy_for_shortage(int number)
{
    switch (number) {
    case EMFILE:
        return "; sandpool is out of descriptors, so try again, or raise its limit on open files (ulimit -n)";
    case ENFILE:
        return "; the host is out of descriptors, so try again, or raise fs.file-max";
    case EAGAIN:
        return "; sandpool is out of threads, so try again, or raise its limit on processes (ulimit -u, TasksMax)";
    case ENOMEM:
    case ENOBUFS:
        return "; sandpool is out of memory, so try again, or give it more";
    default:
        return "";
    }
}

void error_set_errno(sandpool_error **error, const char *format, ...)
{
    const char *remedy = remedy_for_shortage(errno);
    char reason_space[128];
    const char *reason = strerror_r(errno, reason_space, sizeof reason_space);
    char action[MESSAGE_MAX - 2 * sizeof reason_space];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(action, sizeof action, format, arguments);
    va_end(arguments);
    error_set(error, SANDPOOL_E_SYSTEM, "%s: %s%s", action, reason, remedy);
    if (*remedy)
        error_mark_shortage(error);
}

int fail_like(sandpool_error **error, const sandpool_error *model)
{
    error_set(error, model->code, "%s", model->message);
    error_set_name(error, model->name);
    if (model->is_shortage)
        error_mark_shortage(error);
    return model->code;
}

bool error_is_shortage(const sandpool_error *error)
{
    return error->is_shortage;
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

const char *sandpool_error_name(const sandpool_error *error)
{
    static const char *const names[] = {
        [-SANDPOOL_E_SYSTEM] = "internal",     [-SANDPOOL_E_INVALID] = "invalid",
        [-SANDPOOL_E_LIMIT] = "limit",         [-SANDPOOL_E_ENGINE] = "unavailable",
        [-SANDPOOL_E_WALL] = "wall_missing",   [-SANDPOOL_E_SANDBOX] = "sandbox_lost",
        [-SANDPOOL_E_CANCELLED] = "cancelled", [-SANDPOOL_E_BUSY] = "busy",
        [-SANDPOOL_E_NOT_FOUND] = "not_found", [-SANDPOOL_E_GONE] = "session_ended",
        [-SANDPOOL_E_BUDGET] = "budget_used",  [-SANDPOOL_E_DENIED] = "denied",
        [-SANDPOOL_E_AUDIT] = "audit_failed",  [-SANDPOOL_E_STORE] = "store_failed",
    };
    return *error->name ? error->name : error->is_shortage ? "shortage" : names[-error->code];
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
