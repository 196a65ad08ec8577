#include "warden/cgroup.h"

#include "base/cleanup.h"
#include "base/text.h"

enum { MAX_FILE = 16 << 10 };

static int read_from(const char *folder, size_t length, const char *name, struct buffer *value)
{
    AUTO(buffer_free) struct buffer path = {0};
    buffer_printf(&path, "/sys/fs/cgroup/%.*s/%s", (int)length, folder, name);
    return buffer_read_file(value, buffer_text(&path), MAX_FILE);
}

int cgroup_read(const char *name, struct buffer *value)
{
    /* Version 1 mounts the sandbox's group in a folder for each controller. */
    if (read_from(name, strcspn(name, "."), name, value) == 0)
        return 0;
    /* Version 2 has one line here, with "/" as the path unless the host's cgroup namespace is shared. */
    AUTO(buffer_free) struct buffer own = {0};
    TRY(buffer_read_file(&own, "/proc/self/cgroup", MAX_FILE));
    if (!text_starts_with(buffer_text(&own), "0::/"))
        return -ENOENT;
    const char *path = own.data + strlen("0::/");
    return read_from(path, strcspn(path, "\n"), name, value);
}

uint64_t cgroup_oom_kills(void)
{
    AUTO(buffer_free) struct buffer events = {0};
    if (cgroup_read("memory.oom_control", &events) < 0 && cgroup_read("memory.events", &events) < 0)
        return 0;
    const char *line = strstr(buffer_text(&events), "\noom_kill ");
    return line ? strtoull(line + strlen("\noom_kill "), NULL, 10) : 0;
}
