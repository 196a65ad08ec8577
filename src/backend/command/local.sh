#!/bin/sh
# Each "A && B || fail" means just that, and the variables come from sandpool.
# shellcheck disable=SC2015,SC2153
# The back end `local`, and an example for `command`: it starts a warden with bubblewrap.
# It runs itself again after each step that wraps it, with the next step as its argument.
set -euf
cd /

fail() {
    echo "$*" >&2
    exit 1
}

enter_cgroup() {
    [ -d /run/systemd/system ] && [ -f /sys/fs/cgroup/cgroup.controllers ] ||
        fail "limits need systemd and cgroup v2, which this host lacks; accept weaker ones with 'limits: rlimits' under 'engine'"
    # Delegate keeps systemd from ending the whole scope when one process runs out of memory.
    set -- --scope --quiet --collect --unit "$SANDPOOL_NAME" --property Delegate=yes
    if [ "$(id -u)" != 0 ]; then
        export XDG_RUNTIME_DIR="${XDG_RUNTIME_DIR:-/run/user/$(id -u)}"
        [ -d "$XDG_RUNTIME_DIR/systemd" ] ||
            fail "this user has no systemd manager to set limits; run 'sudo loginctl enable-linger $(id -un)'"
        set -- --user "$@"
    fi
    [ -z "${SANDPOOL_MEMORY:-}" ] || set -- "$@" --property "MemoryMax=$SANDPOOL_MEMORY"
    [ -z "${SANDPOOL_SWAP:-}" ] || set -- "$@" --property "MemorySwapMax=$SANDPOOL_SWAP"
    [ -z "${SANDPOOL_PIDS:-}" ] || set -- "$@" --property "TasksMax=$SANDPOOL_PIDS"
    [ -z "${SANDPOOL_MILLICPUS:-}" ] || set -- "$@" --property "CPUQuota=$((SANDPOOL_MILLICPUS / 10))%"
    exec systemd-run "$@" /bin/sh "$0" leave_root
}

leave_root() {
    [ "$(id -u)" = 0 ] || start_warden
    user=$SANDPOOL_HOST_USER
    uid=$(id -u -- "$user" 2>/dev/null) && gid=$(id -g -- "$user") && [ "$uid" != 0 ] && [ "$gid" != 0 ] ||
        fail "code never runs as root, and '$user' is no other user of this host; run 'useradd --system sandpool-code', or set engine.user"
    exec setpriv --reuid "$uid" --regid "$gid" --clear-groups /bin/sh "$0" start_warden
}

start_warden() {
    set -- --unshare-all --unshare-user --as-pid-1 --cap-drop ALL --clearenv --hostname sandbox \
        --uid "$SANDPOOL_UID" --gid "$SANDPOOL_GID" --proc /proc --dev /dev --mqueue /dev/mqueue \
        --ro-bind "$SANDPOOL_KIT" /.sandpool \
        --ro-bind-data 3 /etc/passwd --ro-bind-data 4 /etc/group --ro-bind-data 5 /etc/hosts
    # Of /etc, only what programs need to start: the rest may hold secrets.
    for path in /usr /bin /sbin /lib /lib64 /etc/alternatives /etc/ld.so.cache /etc/localtime /etc/fonts \
        /etc/matplotlibrc /etc/mime.types /etc/protocols /etc/services /etc/os-release \
        /etc/ssl/certs /etc/ssl/openssl.cnf /etc/pki/ca-trust /etc/pki/tls/certs /etc/crypto-policies; do
        set -- "$@" --ro-bind-try "$path" "$path"
    done
    # The warden reads its limits there.
    [ "$SANDPOOL_LIMITS" != cgroup ] ||
        set -- "$@" --ro-bind "/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)" /sys/fs/cgroup
    IFS='
'
    for entry in $SANDPOOL_MOUNTS; do
        set -- "$@" --ro-bind "${entry%:*}" "${entry#*:}"
    done
    # bubblewrap cannot mount them noexec, so the warden has Landlock do that.
    for entry in $SANDPOOL_TMPFS; do
        entry=${entry%:*}
        set -- "$@" --size "${entry#*:}" --tmpfs "${entry%:*}"
    done
    exec bwrap "$@" --remount-ro /dev --remount-ro / /.sandpool/current/warden 3<<PASSWD 4<<GROUP 5<<HOSTS
sandbox:x:$SANDPOOL_UID:$SANDPOOL_GID::/tmp/home:/bin/sh
PASSWD
sandbox:x:$SANDPOOL_GID:
GROUP
127.0.0.1 localhost sandbox
::1 localhost
HOSTS
}

command -v bwrap >/dev/null || fail "the back end 'local' needs bubblewrap 0.8 or newer; install it"
case "${1:-$SANDPOOL_LIMITS}" in
cgroup) enter_cgroup ;;
rlimits | leave_root) leave_root ;;
start_warden) start_warden ;;
esac
