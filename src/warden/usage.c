#include "warden/usage.h"

#include "base/cleanup.h"
#include "warden/cgroup.h"
#include "warden/mounts.h"
#include "warden/workspace.h"

#include <fcntl.h>
#include <string.h>
#include <sys/statvfs.h>

/* The number after `label`, or with "" the first. -1 if there is none. */
static int64_t read_figure(const char *file, const char *label)
{
    AUTO(buffer_free) struct buffer text = {0};
    buffer_append_text(&text, "\n");
    const char *found = cgroup_read(file, &text) == 0 ? strstr(buffer_text(&text), label) : NULL;
    return found ? strtoll(found + strlen(label), NULL, 10) : -1;
}

static void answer(struct channel *channel, const struct settings *settings, struct frame *request)
{
    (void)settings, (void)request;
    int64_t memory = read_figure("memory.current", "");
    bool is_version_1 = memory < 0;
    memory = is_version_1 ? read_figure("memory.usage_in_bytes", "") : memory;
    int64_t cache = read_figure("memory.stat", is_version_1 ? "\ncache " : "\nfile ");
    int64_t cpu_us = is_version_1 ? read_figure("cpuacct.usage", "") / 1000 : read_figure("cpu.stat", "\nusage_usec ");
    struct statvfs space;
    if (memory < 0 || fstatvfs(workspace_fd(), &space) < 0) {
        channel_finish(channel, -ENOENT, 0);
        return;
    }
    struct buffer *out = &channel->backlog.bytes;
    size_t start = word_begin(out, CHANNEL_USAGE);
    frame_add_number(out, cpu_us < 0 ? 0 : (uint64_t)cpu_us);
    frame_add_number(out, (uint64_t)memory);
    frame_add_number(out, cache < 0 ? 0 : (uint64_t)cache);
    frame_add_number(out, (space.f_blocks - space.f_bfree) * space.f_frsize);
    frame_end(out, start);
    channel_finish(channel, 0, 0);
}

const struct channel_kind usage_channel = {CHANNEL_USAGE, sizeof(struct channel), .open = answer};

uint64_t usage_status_kib(pid_t pid, const char *label)
{
    AUTO(buffer_free) struct buffer status = {0};
    char path[32];
    snprintf(path, sizeof path, "%d/status", pid);
    AUTO(close_p) int fd = openat(mount_fd("/proc"), path, O_RDONLY | O_CLOEXEC);
    const char *found =
        fd >= 0 && buffer_read_fd(&status, fd, 1 << 16) == 0 ? strstr(buffer_text(&status), label) : NULL;
    return found ? strtoull(found + strlen(label), NULL, 10) : 0;
}
