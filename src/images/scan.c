#include "images/scan.h"

#include "base/process.h"

#include <string.h>

int scan_image(const struct profile *profile, const char *id, const struct watch *watch, sandpool_error **error)
{
    const struct texts *scan = &profile->rotation.scan;
    if (scan->count == 0)
        return 0;
    AUTO(free_p) const char **command = calloc(scan->count + 2, sizeof *command);
    if (!command)
        return fail_memory(error);
    memcpy(command, scan->items, scan->count * sizeof *command);
    command[scan->count] = id;
    watch_report(watch, "scanning %s with %s", id, command[0]);
    AUTO(buffer_free) struct buffer output = {0};
    AUTO(sandpool_error_free_p) sandpool_error *cause = NULL;
    const struct errand errand = {command, NULL, profile->rotation.scan_timeout, watch->cancel_fd, true};
    int code = process_run(&errand, &output, &cause);
    if (code < 0)
        return fail(error, (sandpool_code)code, "the image was not scanned: %s; check rotation.scan",
                    sandpool_error_message(cause));
    char *rest = NULL;
    for (char *line = code && output.size ? strtok_r(output.data, "\r\n", &rest) : NULL; line;
         line = strtok_r(NULL, "\r\n", &rest))
        watch_report(watch, "%s: %s", command[0], line);
    return code == 0
               ? 0
               : fail(error, SANDPOOL_E_ENGINE,
                      "the image %s failed its scan: %s exited with %d; its report is above, or in the daemon's log",
                      id, command[0], code);
}
