#include "sandbox/walls.h"

#include "base/text.h"
#include "base/units.h"
#include "sandbox/setup.h"

#include <inttypes.h>
#include <sys/param.h>
#include <sys/stat.h>

#define STATUS "/proc/self/status"
#define UNLIMITED UINT64_MAX

#define CGROUP_1_REMEDY \
    "enable that cgroup controller (a rootless engine needs cgroup v2: boot with systemd.unified_cgroup_hierarchy=1)"

#define fail_wall(error, wall, format, ...) \
    fail(error, SANDPOOL_E_WALL, "the %s wall is missing, so nothing ran: " format, wall, ##__VA_ARGS__)

/* The kernel rounds a tmpfs up to whole pages. */
enum { LARGEST_PAGE = 64 << 10 };
/* Under systemd's cgroup driver, runtimes round a quota up to a whole percent of a CPU. */
enum { QUOTA_STEP_MILLICPUS = 10 };
enum { LONGEST_LABEL = 120 };

/* The `index`th number in `text`. Anything else, such as "max", "-1" or NULL, is UNLIMITED. */
static uint64_t number_in(const char *text, int index, int base)
{
    uint64_t value = UNLIMITED;
    for (char *end = NULL; text && index-- >= 0; text = end) {
        value = strtoull(text, &end, base);
        if (end == text)
            return UNLIMITED;
    }
    return value;
}

static uint64_t number(const struct observation *seen, const char *name)
{
    return number_in(observation_fact(seen, name), 0, 10);
}

/* What follows `label` in a fact that is a file of labelled lines, or NULL. */
static const char *labelled(const struct observation *seen, const char *name, const char *label)
{
    const char *line = observation_fact(seen, name) ? strstr(observation_fact(seen, name), label) : NULL;
    return line ? line + strlen(label) : NULL;
}

static int check_identity(const struct observation *seen, sandpool_error **error)
{
    for (int i = 0; i < 8; i++) {
        uint64_t id = number_in(labelled(seen, STATUS, i < 4 ? "\nUid:" : "\nGid:"), i % 4, 10);
        if (id == 0 || id == UNLIMITED)
            return fail_wall(error, "non-root user", "the code would have root's user or group; " ENGINE_REMEDY);
    }
    return 0;
}

static int check_capabilities(const struct observation *seen, sandpool_error **error)
{
    /* The ambient set lies within the permitted one. */
    static const char *const sets[] = {"\nCapInh:", "\nCapPrm:", "\nCapEff:", "\nCapBnd:"};
    for (size_t i = 0; i < COUNT(sets); i++) {
        uint64_t held = number_in(labelled(seen, STATUS, sets[i]), 0, 16);
        if (held != 0)
            return fail_wall(error, "capabilities", "%s %" PRIx64 " should be 0; " ENGINE_REMEDY, sets[i] + 1, held);
    }
    if (number(seen, "no_new_privs") != 1)
        return fail_wall(error, "no-new-privileges", "a setuid program could gain rights; " ENGINE_REMEDY);
    return 0;
}

static int check_runtime(const struct observation *seen, sandpool_error **error)
{
    if (seen->traits.is_gvisor && number(seen, "gvisor") != 1)
        return fail_wall(error, "runtime", "the runtime of that name is not gVisor; " ENGINE_REMEDY);
    if (!seen->traits.is_gvisor && number(seen, "gvisor") == 1)
        return fail_wall(error, "runtime",
                         "the sandbox is gVisor's, which needs other limits; set the profile's 'runtime' to runsc");
    return 0;
}

static int check_warden(const struct observation *seen, sandpool_error **error)
{
    if (number(seen, "filtered") != 1 || number(seen, "dumpable") != 0)
        return fail_wall(error, "seccomp",
                         "the code could reach the warden; use a kernel and a runtime that support seccomp filters");
    return 0;
}

static int check_signals(const struct observation *seen, sandpool_error **error)
{
    if (number(seen, "signals") == 1)
        return 0;
    if (!observation_fact(seen, "signals"))
        return fail_wall(error, "timeout",
                         "the warden did not show that it can end a block; on Kubernetes, have 'warden_image' name the "
                         "image of this very version of sandpool");
    const char *label = *observation_label(seen) ? observation_label(seen) : "none";
    return fail_wall(
        error, "timeout",
        "the warden may not signal its own children, so it could not end a block (the sandbox's security "
        "label is '%.*s'); %s",
        (int)MIN(strcspn(label, "\n"), LONGEST_LABEL), label,
        observation_has_stacked_label(seen)
            ? "AppArmor has stacked two profiles, as crun has it do under no-new-privileges, so use runc as the runtime"
            : "let its AppArmor, SELinux or seccomp profile allow those signals");
}

/* Only for a sandbox on this very host, since elsewhere a number could be the same by chance. */
static int check_namespaces(const struct observation *seen, sandpool_error **error)
{
    static const char *const paths[] = WIRE_NAMESPACES;
    struct stat own;
    for (size_t i = 0; seen->traits.is_child && i < COUNT(paths); i++)
        if (stat(paths[i], &own) == 0 && (!observation_fact(seen, paths[i]) || number(seen, paths[i]) == own.st_ino))
            return fail_wall(error, "namespace", "the sandbox shares sandpool's %s; have engine.command make a new one",
                             paths[i]);
    return 0;
}

static int check_network(const struct profile *profile, const struct observation *seen, sandpool_error **error)
{
    TRY(check_namespaces(seen, error));
    if (!profile->ip_sockets && number(seen, "ip_sockets") != 0)
        return fail_wall(error, "network", "the code can open IP sockets; use a runtime that supports seccomp filters");
    if (seen->traits.has_interface && (seen->traits.is_fenced || !profile->ip_sockets))
        return 0;
    const char *interfaces = observation_fact(seen, "interfaces");
    if (!interfaces || *interfaces)
        return fail_wall(error, "network", "the sandbox has interfaces besides loopback (%s); " ENGINE_REMEDY,
                         interfaces ? interfaces : "unknown");
    return 0;
}

static int check_rlimits(const struct profile *profile, const struct observation *seen, sandpool_error **error)
{
    static const char *const names[] = WIRE_RLIMIT_NAMES;
    for (enum wire_rlimit which = 0; which < WIRE_RLIMITS; which++) {
        uint64_t wanted = setup_rlimit(profile, &seen->traits, which);
        /* The hard limit on CPU time lies a second above the soft one. */
        if (wanted && number(seen, names[which]) > wanted + (which == WIRE_CPU_SECONDS))
            return fail_wall(error, names[which], "that rlimit did not take hold; use a runtime that supports it");
    }
    if (number(seen, "core") != 0)
        return fail_wall(error, "core dump", "that rlimit did not take hold; use a runtime that supports it");
    return 0;
}

static int check_tmpfs(const struct tmpfs *wanted, const struct observation *seen, sandpool_error **error)
{
    const struct seen_mount *mount = observation_mount(seen, wanted->path);
    /* gVisor has no setuid and no devices of the host's, and passes the engine's own tmpfs through for /dev/shm. */
    bool is_gvisor = seen->traits.is_gvisor;
    uint64_t flags = is_gvisor || seen->traits.has_plain_tmpfs ? 0 : MOUNT_NOSUID | MOUNT_NODEV;
    bool is_tmpfs = mount && (text_equal(mount->type, "tmpfs") || (is_gvisor && text_equal(wanted->path, SANDBOX_SHM)));
    if (!is_tmpfs || (mount->flags & flags) != flags || mount->size == 0 ||
        mount->size >= (uint64_t)wanted->size + LARGEST_PAGE)
        return fail_wall(error, "tmpfs",
                         "%s is not a%s tmpfs of %s; make sure that the image has no link there, and " ENGINE_REMEDY,
                         wanted->path, flags & MOUNT_NOSUID ? " nosuid, nodev" : "", show_size(wanted->size).text);
    return 0;
}

/* After check_tmpfs. */
static int check_noexec(const struct profile *profile, const struct tmpfs *wanted, const struct observation *seen,
                        sandpool_error **error)
{
    /* No key asks for a noexec /dev/shm, and it bars nothing where the workspace and /tmp allow programs. */
    bool is_moot = profile->exec && text_equal(wanted->path, SANDBOX_SHM);
    if (wanted->exec || is_moot || (observation_mount(seen, wanted->path)->flags & MOUNT_NOEXEC))
        return 0;
    if (number(seen, "landlock") == 1)
        return fail_wall(error, "noexec", "files in %s can be executed; " ENGINE_REMEDY, wanted->path);
    return fail_wall(error, "noexec",
                     "%s is not mounted noexec, and the sandbox has no Landlock version 2 to stand in; use Linux 5.19 "
                     "or newer with Landlock turned on, or set 'exec: true' for that folder in profile '%s'",
                     wanted->path, profile->name);
}

/* Whether the code could store something on a mount that the profile did not ask for. */
static bool offers_storage(const struct seen_mount *mount)
{
    /* Neither gVisor nor Docker with userns-remap mounts cgroups read-only. That is harmless while they are root's. */
    if ((text_equal(mount->type, "cgroup") || text_equal(mount->type, "cgroup2")) &&
        !(mount->flags & MOUNT_PERMITS_WRITE))
        return false;
    if ((mount->flags & (MOUNT_READ_ONLY | MOUNT_DEVICE)) || text_equal(mount->type, "proc") ||
        text_equal(mount->type, "devpts") || text_equal(mount->type, "mqueue"))
        return false;
    /* A folder may hold writable ones deeper down, but for the two that the runtime has just made. */
    bool from_runtime = text_equal(mount->path, "/dev") || text_equal(mount->path, "/sys/fs/cgroup");
    bool fully_known = !(mount->flags & MOUNT_FOLDER) || (from_runtime && text_equal(mount->type, "tmpfs"));
    return !fully_known || (mount->flags & MOUNT_PERMITS_WRITE);
}

static int check_writable(const struct profile *profile, const struct observation *seen, sandpool_error **error)
{
    struct tmpfs tmpfs;
    for (size_t i = 0; profile_writable(profile, i, &tmpfs); i++) {
        TRY(check_tmpfs(&tmpfs, seen, error));
        TRY(check_noexec(profile, &tmpfs, seen, error));
    }
    return 0;
}

static int check_read_only(const struct profile *profile, const struct observation *seen, sandpool_error **error)
{
    const struct seen_mount *root = observation_mount(seen, "/");
    if (!root || !(root->flags & MOUNT_READ_ONLY))
        return fail_wall(error, "read-only root", "/ is writable; " ENGINE_REMEDY);
    for (size_t i = 0; i < BUFFER_COUNT(&seen->mounts, struct seen_mount); i++) {
        const struct seen_mount *mount =
            observation_mount(seen, BUFFER_ITEMS(&seen->mounts, struct seen_mount)[i].path);
        if (offers_storage(mount) && !profile_writes_to(profile, mount->path))
            return fail_wall(error, "read-only mounts",
                             "%s (%s) is writable; mount a folder with no other mounts inside it, "
                             "and remove any that the engine adds to every container",
                             mount->path, mount->type);
    }
    return 0;
}

static uint64_t either(const struct observation *seen, const char *version_2, const char *version_1)
{
    return number(seen, observation_fact(seen, version_2) ? version_2 : version_1);
}

static bool memory_is_capped(const struct profile *profile, const struct observation *seen)
{
    uint64_t limit = (uint64_t)profile->limits.memory;
    /* gVisor reads its cgroup's limit as it starts, and shows that as the size of its memory. */
    if (seen->traits.is_gvisor)
        return number_in(labelled(seen, "/proc/meminfo", "MemTotal:"), 0, 10) <= limit / 1024;
    return either(seen, "memory.max", "memory.limit_in_bytes") <= limit;
}

static bool swap_is_barred(const struct profile *profile, const struct observation *seen)
{
    if (observation_fact(seen, "memory.swap.max"))
        return number(seen, "memory.swap.max") == 0;
    if (observation_fact(seen, "memory.memsw.limit_in_bytes"))
        return number(seen, "memory.memsw.limit_in_bytes") <= (uint64_t)profile->limits.memory;
    return !seen->traits.is_gvisor && number_in(labelled(seen, "/proc/meminfo", "\nSwapTotal:"), 0, 10) == 0;
}

static bool cpu_is_capped(const struct profile *profile, const struct observation *seen)
{
    uint64_t quota = either(seen, "cpu.max", "cpu.cfs_quota_us");
    uint64_t period = observation_fact(seen, "cpu.max") ? number_in(observation_fact(seen, "cpu.max"), 1, 10)
                                                        : number(seen, "cpu.cfs_period_us");
    uint64_t millicpus = roundup((uint64_t)profile->limits.millicpus, QUOTA_STEP_MILLICPUS);
    return quota <= UINT32_MAX && period <= UINT32_MAX && quota * 1000 <= period * millicpus;
}

static int check_cgroup(enum waiver limit, const struct profile *profile, const struct observation *seen,
                        sandpool_error **error)
{
    const struct limits *limits = &profile->limits;
    const struct {
        const char *name;
        bool holds;
        struct quantity wanted;
    } walls[] = {
        [WAIVE_MEMORY] = {"memory", memory_is_capped(profile, seen), show_size(limits->memory)},
        [WAIVE_SWAP] = {"swap", profile_waives(profile, WAIVE_MEMORY) || swap_is_barred(profile, seen), show_count(0)},
        [WAIVE_CPUS] = {"cpus", cpu_is_capped(profile, seen), show_cpus(limits->millicpus)},
        [WAIVE_PIDS] = {"pids", number(seen, "pids.max") <= (uint64_t)limits->pids, show_count(limits->pids)},
    };
    /* An rlimit that stands in is checked with the others. */
    if (walls[limit].holds || observation_waives(seen, profile, limit) ||
        set_holds(seen->traits.proved | seen->traits.by_rlimit, limit))
        return 0;
    return fail_wall(
        error, walls[limit].name,
        "the engine did not apply the limit of %s; %s, or accept the risk with 'waive: [%s]' in the profile",
        walls[limit].wanted.text, observation_cgroup_version(seen) == 2 ? DELEGATION_REMEDY : CGROUP_1_REMEDY,
        walls[limit].name);
}

int wall_check(enum wall wall, const struct profile *profile, const struct observation *seen, sandpool_error **error)
{
    switch (wall) {
    case WALL_RUNTIME:
        return check_runtime(seen, error);
    case WALL_IDENTITY:
        return check_identity(seen, error);
    case WALL_CAPABILITIES:
        return check_capabilities(seen, error);
    case WALL_WARDEN:
        return check_warden(seen, error);
    case WALL_SIGNALS:
        return check_signals(seen, error);
    case WALL_NETWORK:
        return check_network(profile, seen, error);
    case WALL_ROOT:
        return check_read_only(profile, seen, error);
    case WALL_DISK:
        return check_writable(profile, seen, error);
    case WALL_MEMORY:
        TRY(check_cgroup(WAIVE_MEMORY, profile, seen, error));
        return check_cgroup(WAIVE_SWAP, profile, seen, error);
    case WALL_CPU:
        return check_cgroup(WAIVE_CPUS, profile, seen, error);
    case WALL_PIDS:
        return check_cgroup(WAIVE_PIDS, profile, seen, error);
    case WALL_RLIMITS:
    case WALLS:
        break;
    }
    return check_rlimits(profile, seen, error);
}

int walls_check(const struct profile *profile, const struct observation *seen, sandpool_error **error)
{
    for (enum wall wall = 0; wall < WALLS; wall++)
        TRY(wall_check(wall, profile, seen, error));
    return 0;
}
