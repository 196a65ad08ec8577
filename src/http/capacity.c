#include "http/capacity.h"

#include "base/buffer.h"
#include "base/text.h"

#include <inttypes.h>
#include <sys/param.h>
#include <sys/resource.h>

enum {
    MOST_WORKING = 512,
    MOST_SPARE = 64,
    MOST_STREAMS = 8192,
    USUAL_SANDBOXES = 32,          /* the default server.max_sandboxes */
    MEMORY_FOR_A_BODY_BYTE = 6,    /* parsed, decoded and answered, with room left for the rest of the daemon */
    MEMORY_FOR_A_STREAM = 2 << 20, /* twice what one holds whose client has stopped reading */
    LARGEST_CGROUP_FILE = 64 << 10,
};

/* Something of which there is a limited count, and what each of its users takes at most. */
struct resource {
    const char *name;
    int64_t count;
    int64_t fixed, for_working, for_spare, for_stream, for_sandbox;
};

static int64_t rlimit_of(__rlimit_resource_t which)
{
    struct rlimit limit;
    return getrlimit(which, &limit) == 0 && limit.rlim_cur < INT64_MAX ? (int64_t)limit.rlim_cur : INT64_MAX;
}

/* Of the cgroup at `path` and those above it. A file that is missing, or says "max", sets no limit. */
static int64_t lowest_on_path(const char *root, const char *path, const char *file)
{
    int64_t lowest = INT64_MAX;
    for (size_t length = strlen(path) + 1; length-- > 0;) {
        if (path[length] && path[length] != '/')
            continue;
        AUTO(buffer_free) struct buffer name = {0};
        AUTO(buffer_free) struct buffer text = {0};
        buffer_printf(&name, "%s%.*s/%s", root, (int)length, path, file);
        buffer_read_file(&text, buffer_text(&name), LARGEST_CGROUP_FILE);
        int64_t value = strtoll(buffer_text(&text), NULL, 10);
        lowest = value > 0 ? MIN(lowest, value) : lowest;
    }
    return lowest;
}

static int64_t cgroup_limit(const char *controller, const char *v1_file, const char *v2_file)
{
    AUTO(buffer_free) struct buffer lines = {0};
    char v1_root[64];
    snprintf(v1_root, sizeof v1_root, "/sys/fs/cgroup/%s", controller);
    buffer_read_file(&lines, "/proc/self/cgroup", LARGEST_CGROUP_FILE);
    int64_t lowest = INT64_MAX;
    for (char *rest = lines.data, *path = NULL; (path = strsep(&rest, "\n"));) {
        strsep(&path, ":");
        const char *controllers = strsep(&path, ":");
        int64_t limit = !path                                 ? INT64_MAX
                        : !*controllers                       ? lowest_on_path("/sys/fs/cgroup", path, v2_file)
                        : text_equal(controllers, controller) ? lowest_on_path(v1_root, path, v1_file)
                                                              : INT64_MAX;
        lowest = MIN(lowest, limit);
    }
    return lowest;
}

/* Requests get up to two thirds, and sandboxes at least half of what is left. Streams give way to the usual number of
 * sandboxes, down to a quarter. */
static int fit(struct capacity *capacity, struct resource resource, sandpool_error **error)
{
    int64_t budget = MIN(resource.count, INT32_MAX) - resource.fixed;
    int64_t part = budget * 2 / 3;
    int64_t spare = MIN(part / (resource.for_working + resource.for_spare), MOST_SPARE);
    int64_t working = MIN((part - spare * resource.for_spare) / resource.for_working, MOST_WORKING);
    int64_t left = budget - working * resource.for_working - spare * resource.for_spare;
    int64_t for_streams = MAX(left / 4, MIN(left / 2, left - USUAL_SANDBOXES * resource.for_sandbox));
    int64_t streams = resource.for_stream ? MIN(for_streams / resource.for_stream, MOST_STREAMS) : MOST_STREAMS;
    int64_t sandboxes = (left - streams * resource.for_stream) / resource.for_sandbox;
    if (spare < 2)
        return fail(error, SANDPOOL_E_SYSTEM, "%s is %" PRId64 ", which is too low for a daemon; raise it to 1024",
                    resource.name, resource.count);
    if (working < capacity->working) {
        capacity->working = working;
        capacity->working_bound = resource.name;
    }
    capacity->requests = MIN(capacity->requests, capacity->working + spare);
    if (streams < capacity->streams) {
        capacity->streams = streams;
        capacity->streams_bound = resource.name;
    }
    if (sandboxes < capacity->sandboxes) {
        capacity->sandboxes = sandboxes;
        capacity->sandboxes_bound = resource.name;
    }
    return 0;
}

int capacity_measure(struct capacity *capacity, sandpool_error **error)
{
    int64_t memory = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    int64_t memory_limit = cgroup_limit("memory", "memory.limit_in_bytes", "memory.max");
    *capacity = (struct capacity){MOST_WORKING, MOST_WORKING + MOST_SPARE, MOST_STREAMS, INT64_MAX,
                                  .body_bytes = MIN(memory, memory_limit) / MEMORY_FOR_A_BODY_BYTE};
    /* A working request has its socket twice, two descriptors to cancel it, one to wait with, and one for the log, and
     * it has a thread. A stream has its socket twice, and with TLS perhaps a pair besides. */
    const struct resource resources[] = {
        {"the limit on open files (ulimit -n)", rlimit_of(RLIMIT_NOFILE), 96, 8, 2, 3, 5},
        {"the limit on processes (ulimit -u)", getuid() == 0 ? INT64_MAX : rlimit_of(RLIMIT_NPROC), 16, 1, 1, 0, 2},
        {"the cgroup's limit on tasks (TasksMax)", cgroup_limit("pids", "pids.max", "pids.max"), 16, 1, 1, 0, 2},
    };
    if (MIN(memory, memory_limit) / MEMORY_FOR_A_STREAM < capacity->streams) {
        capacity->streams = MIN(memory, memory_limit) / MEMORY_FOR_A_STREAM;
        capacity->streams_bound = "the daemon's memory";
    }
    for (size_t i = 0; i < COUNT(resources); i++)
        TRY(fit(capacity, resources[i], error));
    return 0;
}
