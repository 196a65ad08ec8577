#include "warden/facts.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "warden/cgroup.h"
#include "warden/confine.h"
#include "warden/host.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <mntent.h>
#include <net/if.h>
#include <signal.h>
#include <sys/klog.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>

enum { MAX_FILE = 64 << 10 };

static bool is_gvisor;

void facts_note_kernel(void)
{
    enum { READ_ALL = 3, GVISORS_LEAST = 128 << 10 };
    static const char greeting[] = "] Starting gVisor";
    AUTO(free_p) char *log = calloc(1, GVISORS_LEAST + 1);
    is_gvisor = log && klogctl(READ_ALL, log, GVISORS_LEAST) > 0 &&
                memmem(log, strcspn(log, "\n"), greeting, sizeof greeting - 1);
}

static void add_fact(const char *name, const char *value)
{
    struct buffer *out = host_outbox();
    size_t start = frame_begin(out, FRAME_FACT);
    frame_add_text(out, name);
    frame_add_text(out, value);
    frame_end(out, start);
}

static void add_number(const char *name, unsigned long long number)
{
    char text[24];
    snprintf(text, sizeof text, "%llu", number);
    add_fact(name, text);
}

/* A file that cannot be read gives no fact, which the host takes for a missing wall. */
static void add_files(void)
{
    static const char *const proc[] = {"/proc/self/status", "/proc/meminfo", "/proc/self/attr/current"};
    static const char *const cgroup[] = {
        "pids.max",
        "memory.max",
        "memory.swap.max",
        "cpu.max",
        "memory.limit_in_bytes",
        "memory.memsw.limit_in_bytes",
        "cpu.cfs_quota_us",
        "cpu.cfs_period_us",
    };
    AUTO(buffer_free) struct buffer value = {0};
    for (size_t i = 0; i < COUNT(proc); i++, buffer_truncate(&value, 0))
        if (buffer_read_file(&value, proc[i], MAX_FILE) == 0)
            add_fact(proc[i], buffer_text(&value));
    for (size_t i = 0; i < COUNT(cgroup); i++, buffer_truncate(&value, 0))
        if (cgroup_read(cgroup[i], &value) == 0)
            add_fact(cgroup[i], buffer_text(&value));
}

static void add_rlimits(void)
{
    static const char *const names[] = WIRE_RLIMIT_NAMES;
    struct rlimit limit;
    for (size_t i = 0; i < WIRE_RLIMITS; i++)
        if (getrlimit(confine_resources[i], &limit) == 0)
            add_number(names[i], limit.rlim_max);
    if (getrlimit(RLIMIT_CORE, &limit) == 0)
        add_number("core", limit.rlim_max);
}

static void add_namespaces(void)
{
    static const char *const paths[] = WIRE_NAMESPACES;
    struct stat status;
    for (size_t i = 0; i < COUNT(paths); i++)
        if (stat(paths[i], &status) == 0)
            add_number(paths[i], status.st_ino);
}

/* Some kernels put idle tunnel devices in every namespace, so only those that are up count. */
static void add_interfaces(void)
{
    struct ifaddrs *interfaces = NULL;
    if (getifaddrs(&interfaces) < 0)
        return;
    AUTO(buffer_free) struct buffer names = {0};
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
        bool first_entry = !each->ifa_addr || each->ifa_addr->sa_family == AF_PACKET;
        if (first_entry && (each->ifa_flags & (IFF_UP | IFF_LOOPBACK)) == IFF_UP)
            buffer_append_listed(&names, each->ifa_name);
    }
    freeifaddrs(interfaces);
    if (!names.failed)
        add_fact("interfaces", buffer_text(&names));
}

/* Landlock stands in where a folder could not be mounted noexec. An empty file is otherwise refused with ENOEXEC. */
static bool refuses_to_execute(const struct settings *settings, const char *folder)
{
    char **listed = settings->noexec;
    while (*listed && !text_equal(*listed, folder))
        listed++;
    AUTO(buffer_free) struct buffer path = {0};
    buffer_printf(&path, "%s/.sandpool-trial", folder);
    if (!*listed || path.failed || mknod(path.data, S_IFREG | S_IRWXU, 0) < 0)
        return false;
    bool refused = chmod(path.data, S_IRWXU) == 0 && execl(path.data, "", NULL) < 0 && errno == EACCES;
    return unlink(path.data) == 0 && refused;
}

/* By the options, since gVisor's statvfs has no flags. */
static unsigned flags_of(const struct settings *settings, const struct mntent *mount)
{
    bool noexec = hasmntopt(mount, "noexec") || refuses_to_execute(settings, mount->mnt_dir);
    return (hasmntopt(mount, "ro") ? MOUNT_READ_ONLY : 0U) | (hasmntopt(mount, "nosuid") ? MOUNT_NOSUID : 0U) |
           (hasmntopt(mount, "nodev") ? MOUNT_NODEV : 0U) | (noexec ? MOUNT_NOEXEC : 0U);
}

static int open_error(const char *folder, int flags)
{
    AUTO(close_p) int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC | flags);
    return fd < 0 ? errno : 0;
}

/* An owner from outside the user namespace shows as 65534, which is often the sandbox's own user too. Only the real
 * owner may ask for O_NOATIME. */
static bool may_be_own(const char *path, const struct stat *status)
{
    return status->st_uid == getuid() && !(open_error(path, O_NOATIME) == EPERM && open_error(path, 0) == 0);
}

static void add_mount(const struct settings *settings, const struct mntent *mount)
{
    struct stat root = {0};
    struct statvfs space = {0};
    /* One that the sandbox's user cannot reach is no way in or out. */
    if (stat(mount->mnt_dir, &root) < 0 || statvfs(mount->mnt_dir, &space) < 0)
        return;
    bool permits_write = may_be_own(mount->mnt_dir, &root) || access(mount->mnt_dir, W_OK) == 0;
    struct buffer *out = host_outbox();
    size_t start = frame_begin(out, FRAME_MOUNT);
    frame_add_text(out, mount->mnt_dir);
    frame_add_text(out, mount->mnt_type);
    frame_add_number(out, flags_of(settings, mount) | (S_ISDIR(root.st_mode) ? MOUNT_FOLDER : 0) |
                              (S_ISCHR(root.st_mode) ? MOUNT_DEVICE : 0) | (permits_write ? MOUNT_PERMITS_WRITE : 0));
    frame_add_number(out, (uint64_t)space.f_blocks * space.f_frsize);
    frame_end(out, start);
}

static int report_as_block(const struct settings *settings)
{
    TRY(confine_child(settings));
    add_files();
    add_rlimits();
    add_namespaces();
    add_interfaces();
    add_number("ip_sockets", socket(AF_INET, SOCK_DGRAM, 0) >= 0 || socket(AF_INET6, SOCK_DGRAM, 0) >= 0);
    add_number("gvisor", is_gvisor);
    add_number("landlock", confine_has_landlock());
    add_number("no_new_privs", (unsigned)prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0));
    add_number("dumpable", (unsigned)prctl(PR_GET_DUMPABLE));
    /* This changes nothing and needs no privilege, so only our filter refuses it. */
    add_number("filtered",
               setpriority(PRIO_PROCESS, (id_t)getpid(), getpriority(PRIO_PROCESS, 0)) < 0 && errno == EPERM);
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    if (!mounts)
        return -errno;
    for (const struct mntent *mount = NULL; (mount = getmntent(mounts));)
        add_mount(settings, mount);
    endmntent(mounts);
    host_drain();
    return 0;
}

/* Gives 1 if a child took each signal that the warden depends on, and died of the last. */
static int can_end_a_child(void)
{
    int lifeline[2];
    if (pipe2(lifeline, O_CLOEXEC) < 0)
        return -errno;
    pid_t pid = confine_fork();
    if (pid == 0) {
        close(lifeline[1]);
        _exit(read(lifeline[0], &(char){0}, 1) < 0);
    }
    /* It is stopped only once it is known that it can be continued, so that it always ends with its pipe. */
    bool pauses = pid > 0 && kill(pid, SIGCONT) == 0 && kill(pid, SIGSTOP) == 0 && kill(pid, SIGCONT) == 0;
    bool was_sent = pauses && kill(pid, SIGKILL) == 0;
    close(lifeline[0]);
    close(lifeline[1]);
    TRY(pid);
    int status = 0;
    if (waitpid(pid, &status, 0) < 0)
        return -errno;
    return was_sent && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
}

int facts_report(const struct settings *settings)
{
    int can_end = can_end_a_child();
    TRY(can_end);
    add_number("signals", (unsigned)can_end);
    host_drain();
    pid_t pid = confine_fork();
    if (pid == 0)
        _exit(-report_as_block(settings));
    TRY(pid);
    int status = 0;
    if (waitpid(pid, &status, 0) < 0)
        return -errno;
    return WIFEXITED(status) ? -WEXITSTATUS(status) : -EINTR;
}
