#include "warden/meter.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/lineage.h"
#include "warden/cgroup.h"
#include "warden/mounts.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

enum { LOOK_EVERY_MS = 25 };

/* The cgroup also counts a fork server as it makes its next fork. */
enum { SERVERS_ALLOWANCE_US = 50000 };

static bool task_is_awake(struct task task)
{
    return task.state == 'R' || task.state == 'D';
}

static bool has_thread_awake(pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "%d/task", pid);
    AUTO(closedir_p) DIR *threads = mount_list("/proc", path);
    for (const struct dirent *each = NULL; threads && (each = readdir(threads));)
        if (*each->d_name != '.' && task_is_awake(lineage_read(dirfd(threads), each->d_name)))
            return true;
    return false;
}

/* It counts from the first look, so a short block pays nothing for it. */
static void ask_cgroup(struct meter *meter)
{
    struct timespec own;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &own);
    int64_t all = cgroup_cpu_us();
    int64_t others = all - own.tv_sec * 1000000 - own.tv_nsec / 1000;
    if (all && !meter->cgroup_at_start)
        meter->cgroup_at_start = others;
    else if (all)
        meter->seen.cpu_us = (uint64_t)MAX(others - meter->cgroup_at_start - SERVERS_ALLOWANCE_US, 0);
}

static void look(struct meter *meter, bool is_awake)
{
    AUTO(closedir_p) DIR *processes = mount_list("/proc", ".");
    int64_t ticks = 0;
    for (const struct dirent *each = NULL; processes && (each = readdir(processes));) {
        pid_t pid = (pid_t)strtol(each->d_name, NULL, 10);
        if (pid <= 1 || children_is_protected(pid))
            continue;
        const struct task task = lineage_read(dirfd(processes), each->d_name);
        /* A fork server's next fork is not protected until it has been heard from, and does next to nothing. */
        if (!meter->counts_all && task.session != meter->pid && pid != meter->pid)
            continue;
        ticks += task.ticks;
        if (meter->counts_all)
            meter->seen.peak_kib = MAX(meter->seen.peak_kib, task.pages * (uint64_t)getpagesize() / 1024);
        is_awake = is_awake || task_is_awake(task) || has_thread_awake(pid);
    }
    int64_t now = clock_now();
    int64_t cpu_us = (int64_t)children_usage().cpu_us + ticks * 1000000 / sysconf(_SC_CLK_TCK);
    if (meter->owns_cgroup)
        ask_cgroup(meter);
    cpu_us = MAX(cpu_us, (int64_t)meter->seen.cpu_us);
    int64_t idle_us = MAX(now - meter->looked_at - MAX(cpu_us - meter->cpu_us, 0), 0);
    /* A look comes late when the warden has waited for a core. A block that was awake may have waited too. */
    if (!is_awake)
        meter->asleep_us += meter->was_asleep ? idle_us : MIN(idle_us, LOOK_EVERY_MS * 1000);
    meter->was_asleep = !is_awake;
    meter->cpu_us = cpu_us;
    meter->looked_at = now;
}

void meter_start(struct meter *meter, pid_t pid)
{
    meter->pid = pid;
    meter->began = meter->looked_at = clock_now();
}

int64_t meter_next_look(const struct meter *meter)
{
    return meter->most_cpu_ms || meter->most_own_ms ? meter->looked_at + LOOK_EVERY_MS * 1000 : INT64_MAX;
}

static bool is_past(uint64_t used, uint64_t most)
{
    return most && used > most;
}

bool meter_is_past_limit(struct meter *meter, bool waits_for_host, enum ending *ending)
{
    if (clock_now() >= meter_next_look(meter))
        look(meter, waits_for_host);
    int64_t own_us = MIN(meter->cpu_us + meter->asleep_us, meter->looked_at - meter->began);
    *ending = is_past(meter->output, meter->most_output)                    ? ENDING_OUTPUT_FULL
              : is_past((uint64_t)meter->cpu_us, meter->most_cpu_ms * 1000) ? ENDING_OUT_OF_CPU
              : is_past((uint64_t)own_us, meter->most_own_ms * 1000)        ? ENDING_OUT_OF_TIME
                                                                            : ENDING_EXITED;
    return *ending != ENDING_EXITED;
}
