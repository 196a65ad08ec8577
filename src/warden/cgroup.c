#include "warden/cgroup.h"

#include "base/cleanup.h"
#include "base/text.h"

#include <fcntl.h>

enum { MAX_FILE = 16 << 10 };

static int open_in(const char *folder, size_t length, const char *name)
{
    AUTO(buffer_free) struct buffer path = {0};
    buffer_printf(&path, "/sys/fs/cgroup/%.*s/%s", (int)length, folder, name);
    int fd = open(buffer_text(&path), O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

static int open_control(const char *name)
{
    /* Version 1 mounts the sandbox's group in a folder for each controller. */
    int fd = open_in(name, strcspn(name, "."), name);
    if (fd >= 0)
        return fd;
    /* Version 2 has one line here, with "/" as the path unless the host's cgroup namespace is shared. */
    AUTO(buffer_free) struct buffer own = {0};
    TRY(buffer_read_file(&own, "/proc/self/cgroup", MAX_FILE));
    if (!text_starts_with(buffer_text(&own), "0::/"))
        return -ENOENT;
    const char *path = own.data + strlen("0::/");
    return open_in(path, strcspn(path, "\n"), name);
}

int cgroup_read(const char *name, struct buffer *value)
{
    AUTO(close_p) int fd = open_control(name);
    TRY(fd);
    return buffer_read_fd(value, fd, MAX_FILE);
}

uint64_t cgroup_oom_kills(void)
{
    /* Every run asks twice, so the file stays open. */
    static int fd = -1;
    if (fd < 0 && (fd = open_control("memory.oom_control")) < 0)
        fd = open_control("memory.events");
    AUTO(buffer_free) struct buffer events = {0};
    if (fd < 0 || lseek(fd, 0, SEEK_SET) < 0 || buffer_read_fd(&events, fd, MAX_FILE) < 0)
        return 0;
    const char *line = strstr(buffer_text(&events), "\noom_kill ");
    return line ? strtoull(line + strlen("\noom_kill "), NULL, 10) : 0;
}

int64_t cgroup_cpu_us(void)
{
    static int fd = -1;
    if (fd < 0 && (fd = open_control("cpuacct.usage")) < 0)
        fd = open_control("cpu.stat");
    char text[64] = "";
    if (fd < 0 || pread(fd, text, sizeof text - 1, 0) <= 0)
        return 0;
    return text_starts_with(text, "usage_usec ") ? strtoll(text + strlen("usage_usec "), NULL, 10)
                                                 : strtoll(text, NULL, 10) / 1000;
}
