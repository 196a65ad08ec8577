#include "base/status.h"

#include "base/cleanup.h"

static const struct {
    const char *name;
    int exit_code;
} statuses[] = {
    [SANDPOOL_OK] = {"ok", 0},
    [SANDPOOL_FAILED] = {"failed", 1},
    [SANDPOOL_TIMEOUT] = {"timeout", 124},
    [SANDPOOL_ERROR] = {"error", 125},
    [SANDPOOL_REJECTED] = {"rejected", 126},
    [SANDPOOL_NO_CODE] = {"no_code", 127},
    [SANDPOOL_CANCELLED] = {"cancelled", 130},
    [SANDPOOL_OUT_OF_MEMORY] = {"out_of_memory", 137},
    [SANDPOOL_SKIPPED] = {"skipped", -1},
    [SANDPOOL_NOT_RUN] = {"not_run", -1},
    [SANDPOOL_COMPILE_ERROR] = {"compile_error", 1},
};

const char *sandpool_status_name(sandpool_status status)
{
    return (size_t)status < COUNT(statuses) ? statuses[status].name : "unknown";
}

int status_exit_code(sandpool_status status)
{
    return statuses[status].exit_code;
}
