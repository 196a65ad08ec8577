#include "backend/engine/spec.h"

#include "base/text.h"
#include "wire/protocol.h"

#include <inttypes.h>
#include <sys/param.h>
#include <sys/resource.h>

enum { CPU_PERIOD_US = 100000, WARDEN_OPEN_FILES = 1024, PODMAN_PROCESSES = 32768, DOCKER_STOP_S = 10 };

/* Under gVisor the cgroup counts its own threads, and it crashes at the limit. */
enum { GVISOR_PIDS = 256, GVISOR_PIDS_EACH = 8 };

static struct user user_of(const struct spec *spec)
{
    return sandbox_user(spec->profile, spec->image);
}

/* Whatever is not set here would be inherited from the image. */
static void put_process(struct json_writer *json, const struct spec *spec)
{
    json_put_text(json, "Image", buffer_text(&spec->image->id));
    json_put_literal(json, "Entrypoint", "[\"" WARDEN_FILES "/warden\"]");
    json_put_literal(json, "Cmd", "[]");
    /* Docker would make a working folder itself, owned by root. The warden enters the workspace. */
    json_put_text(json, "WorkingDir", "/");
    /* Podman 4.3 sets a timer even for this one, so it is sent only where there is one to turn off. */
    if (spec->image->has_healthcheck)
        json_put_literal(json, "Healthcheck", "{\"Test\":[\"NONE\"]}");
    /* When a kill just misses a container, Docker waits this long for news of its end. With 0 it cleans up twice, which
     * can leave a container in its list that nothing removes. */
    json_put_integer(json, "StopTimeout", spec->engine->is_podman ? 0 : DOCKER_STOP_S);
    json_put_text(json, "StopSignal", "SIGKILL");
    json_open(json, "Labels", '{');
    json_put_text(json, INSTANCE_LABEL, spec->instance);
    json_put_text(json, "sandpool.profile", spec->profile->name);
    json_close(json, '}');
}

static void put_mount(struct json_writer *json, const char *type, const char *source, const char *target,
                      bool read_only)
{
    json_open(json, NULL, '{');
    json_put_text(json, "Type", type);
    json_put_text(json, "Source", source);
    json_put_text(json, "Target", target);
    json_put_bool(json, "ReadOnly", read_only);
    if (text_equal(type, "volume"))
        json_put_literal(json, "VolumeOptions", "{\"NoCopy\":true}");
    json_close(json, '}');
}

static bool profile_mounts(const struct profile *profile, const char *path)
{
    for (size_t i = 0; i < profile->mount_count; i++)
        if (text_equal(profile->mounts[i].path, path))
            return true;
    return profile_writes_to(profile, path);
}

/* Where the engine would otherwise add something writable and unbounded. */
static void put_cover(struct json_writer *json, const struct spec *spec, const char *path)
{
    if (!profile_mounts(spec->profile, path))
        json_put_format(json, path, "ro,noexec,nosuid,nodev,size=1048576%s",
                        spec->engine->is_podman ? ",notmpcopyup" : "");
}

static void put_tmpfs(struct json_writer *json, const struct spec *spec)
{
    /* Old runc replaces the mode with the mount point's, so only ownership makes the folder surely writable. */
    char owner[48] = "U,notmpcopyup";
    if (!spec->engine->is_podman)
        snprintf(owner, sizeof owner, "uid=%u,gid=%u", user_of(spec).uid, user_of(spec).gid);
    json_open(json, "Tmpfs", '{');
    struct tmpfs tmpfs;
    for (size_t i = 0; profile_writable(spec->profile, i, &tmpfs); i++)
        if (!text_equal(tmpfs.path, SANDBOX_SHM))
            json_put_format(json, tmpfs.path, "rw,%s,nosuid,nodev,size=%" PRId64 ",mode=0755,%s",
                            tmpfs.exec ? "exec" : "noexec", tmpfs.size, owner);
    const struct buffer *volumes = &spec->image->volumes;
    for (size_t at = 0; at < volumes->size; at += strlen(volumes->data + at) + 1)
        put_cover(json, spec, volumes->data + at);
    if (spec->engine->is_podman) {
        put_cover(json, spec, "/run");
        put_cover(json, spec, "/var/tmp");
    }
    json_close(json, '}');
    json_put_integer(json, "ShmSize", spec->profile->limits.shm);
}

static void put_ulimit(struct json_writer *json, const char *name, int64_t value)
{
    json_open(json, NULL, '{');
    json_put_text(json, "Name", name);
    json_put_integer(json, "Soft", value);
    json_put_integer(json, "Hard", value);
    json_close(json, '}');
}

/* These are ceilings for the whole container. The warden sets the profile's rlimits on each block. */
static void put_ulimits(struct json_writer *json, const struct spec *spec)
{
    json_open(json, "Ulimits", '[');
    put_ulimit(json, "core", 0);
    put_ulimit(json, "nofile", MAX(spec->profile->limits.open_files, WARDEN_OPEN_FILES));
    /* Podman's default may lie above its own hard limit, which can be as low as pid_max, and then nothing starts. */
    struct rlimit own = {0};
    if (spec->engine->is_podman && getrlimit(RLIMIT_NPROC, &own) == 0)
        put_ulimit(json, "nproc", (int64_t)MIN(own.rlim_max, PODMAN_PROCESSES));
    json_close(json, ']');
}

/* A waived limit is not asked for, since some engines refuse to start with one that they cannot enforce. */
static void put_limits(struct json_writer *json, const struct profile *profile)
{
    if (!profile_waives(profile, WAIVE_MEMORY))
        json_put_integer(json, "Memory", profile->limits.memory);
    if (!profile_waives(profile, WAIVE_MEMORY) && !profile_waives(profile, WAIVE_SWAP))
        json_put_integer(json, "MemorySwap", profile->limits.memory);
    if (!profile_waives(profile, WAIVE_PIDS))
        json_put_integer(json, "PidsLimit",
                         sandbox_is_gvisor(profile) ? GVISOR_PIDS + GVISOR_PIDS_EACH * profile->limits.pids
                                                    : profile->limits.pids);
    /* Not NanoCpus, which Docker refuses above the host's count. */
    if (!profile_waives(profile, WAIVE_CPUS)) {
        json_put_integer(json, "CpuPeriod", CPU_PERIOD_US);
        json_put_integer(json, "CpuQuota", profile->limits.millicpus * CPU_PERIOD_US / 1000);
    }
}

static void put_sandbox(struct json_writer *json, const void *context)
{
    const struct spec *spec = context;
    put_process(json, spec);
    json_put_format(json, "User", "%u:%u", user_of(spec).uid, user_of(spec).gid);
    json_put_text(json, "Hostname", "sandbox");
    /* With these, a dead host closes the warden's stdin, the warden exits, and the engine removes the container. */
    json_put_bool(json, "OpenStdin", true);
    json_put_bool(json, "StdinOnce", true);
    json_put_bool(json, "Tty", false);
    json_open(json, "HostConfig", '{');
    json_put_bool(json, "AutoRemove", true);
    json_put_bool(json, "Init", false);
    json_put_bool(json, "ReadonlyRootfs", true);
    json_put_literal(json, "CapDrop", "[\"ALL\"]");
    if (!(spec->workarounds & WORKAROUND_WARDEN_BARS_PRIVILEGES))
        json_put_literal(json, "SecurityOpt", "[\"no-new-privileges\"]");
    /* This list replaces Docker's own, so it repeats Docker's five paths. */
    if (spec->workarounds & WORKAROUND_READ_ONLY_CGROUP)
        json_put_literal(json, "ReadonlyPaths",
                         "[\"/proc/bus\",\"/proc/fs\",\"/proc/irq\",\"/proc/sys\",\"/proc/sysrq-trigger\","
                         "\"/sys/fs/cgroup\"]");
    json_put_text(json, "NetworkMode", "none");
    json_put_text(json, "IpcMode", "private");
    json_put_text(json, "CgroupnsMode", "private");
    json_put_literal(json, "LogConfig", "{\"Type\":\"none\"}");
    if (spec->profile->runtime)
        json_put_text(json, "Runtime", spec->profile->runtime);
    put_limits(json, spec->profile);
    put_ulimits(json, spec);
    put_tmpfs(json, spec);
    json_open(json, "Mounts", '[');
    put_mount(json, "volume", spec->volume, WARDEN_MOUNT, true);
    for (size_t i = 0; i < spec->profile->mount_count; i++)
        put_mount(json, "bind", spec->profile->mounts[i].source, spec->profile->mounts[i].path, true);
    json_close(json, ']');
    json_close(json, '}');
}

static void put_installer(struct json_writer *json, const void *context)
{
    const struct spec *spec = context;
    put_process(json, spec);
    json_put_text(json, "User", "0:0");
    json_open(json, "HostConfig", '{');
    json_put_text(json, "NetworkMode", "none");
    json_open(json, "Mounts", '[');
    put_mount(json, "volume", spec->volume, WARDEN_MOUNT, false);
    json_close(json, ']');
    json_close(json, '}');
}

int spec_sandbox(const struct spec *spec, struct buffer *json, sandpool_error **error)
{
    return json_compose(json, put_sandbox, spec) ? 0 : fail_memory(error);
}

int spec_installer(const struct spec *spec, struct buffer *json, sandpool_error **error)
{
    return json_compose(json, put_installer, spec) ? 0 : fail_memory(error);
}
