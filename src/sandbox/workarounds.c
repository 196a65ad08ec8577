#include "sandbox/workarounds.h"

#include "base/text.h"
#include "wire/protocol.h"

/* runc's words for it. */
static bool was_denied_exec(const char *words)
{
    return strstr(words, "exec ") && strcasestr(words, "operation not permitted");
}

static bool was_denied_namespaces(const char *words)
{
    static const char *const signs[] = {"namespace", "uid map", "RTM_NEWADDR"};
    for (size_t i = 0; text_starts_with(words, "bwrap: ") && i < COUNT(signs); i++)
        if (strstr(words, signs[i]))
            return true;
    return false;
}

unsigned workarounds_called_for(const struct observation *seen, const char *last_words)
{
    /* AppArmor cannot swap one profile for another under no-new-privileges. So a confined engine, such as Snap's
     * Docker, fails to execute the warden, and crun stacks the container's profile on its own, which denies signals. */
    const char *signals = observation_fact(seen, "signals");
    bool is_stacked = signals && text_equal(signals, "0") && observation_has_stacked_label(seen);
    /* Docker with userns-remap mounts the cgroup writable, and runc's systemd driver gives it to the code's user. */
    const struct seen_mount *cgroup = observation_mount(seen, "/sys/fs/cgroup");
    bool owns_cgroup = observation_cgroup_version(seen) == 2 &&
                       (cgroup->flags & (MOUNT_READ_ONLY | MOUNT_PERMITS_WRITE)) == MOUNT_PERMITS_WRITE;
    return (is_stacked || was_denied_exec(last_words) ? WORKAROUND_WARDEN_BARS_PRIVILEGES : 0U) |
           (owns_cgroup ? WORKAROUND_READ_ONLY_CGROUP : 0U);
}

static bool sysctl_is(const char *path, const char *value)
{
    AUTO(buffer_free) struct buffer text = {0};
    return buffer_read_file(&text, path, 64) == 0 && text_equal(buffer_text(&text), value);
}

static const char *namespaces_remedy(void)
{
    if (sysctl_is("/proc/sys/user/max_user_namespaces", "0\n"))
        return "this host has turned user namespaces off, so raise the sysctl user.max_user_namespaces";
    if (sysctl_is("/proc/sys/kernel/unprivileged_userns_clone", "0\n"))
        return "this host keeps user namespaces for root, so set the sysctl kernel.unprivileged_userns_clone to 1";
    if (sysctl_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n"))
        return "Ubuntu allows user namespaces only to programs with an AppArmor profile, so copy sandpool-bwrap from "
               "/usr/share/sandpool/apparmor, or from config/apparmor in sandpool's source, to /etc/apparmor.d, and "
               "run 'apparmor_parser -r /etc/apparmor.d/sandpool-bwrap'";
    return "bubblewrap needs user namespaces, so run sandpool outside whatever denies them: a container, an AppArmor "
           "profile, or a systemd unit with RestrictNamespaces, such as sandpool's system unit";
}

const char *workarounds_remedy(const char *last_words)
{
    if (was_denied_exec(last_words))
        return "AppArmor denies that under no-new-privileges when the engine is itself confined, as Snap's Docker is, "
               "so take no-new-privileges out of the engine's daemon.json, or install the engine from a .deb package";
    return was_denied_namespaces(last_words) ? namespaces_remedy() : NULL;
}
