# Where this host's Docker has a slow storage driver or does not answer, starts a temporary Docker with overlay2 and
# sets DOCKER_HOST to it.
# With fuse-overlayfs, an image's build, a sandbox's start and Python's imports each take twice the processor time.
# The host's Docker is left as it is. Source this after scripts/common.sh; it takes the shell's EXIT trap.
# shellcheck shell=bash

overlay_docker() { "${patient_command[@]:?}" docker --host "unix://$overlay_folder/docker.sock" "$@"; }

# The shell is asked, because a process that has ended may have passed its id on.
job_is_running() { grep -qx "$1" <<<"$(jobs -pr)"; }

remove_overlay_docker() {
    # A second interrupt must not cut this short. `timeout` would handle one anyway, so it gets a session of its own.
    trap '' INT TERM
    patient_command=(setsid --wait "${patient_command[@]}")
    if job_is_running "${overlay_pid:-none}"; then
        # The bridge of a network would outlive the engine.
        overlay_docker ps -aq | while read -r container; do overlay_docker rm -f "$container" >/dev/null || break; done
        overlay_docker network prune -f >/dev/null
        kill "$overlay_pid"
        "${patient_command[@]}" tail --sleep-interval 0.1 --pid "$overlay_pid" -f /dev/null || kill -KILL "$overlay_pid"
        wait "$overlay_pid"
    fi
    ip link delete "$overlay_name"
    # Docker leaves the host's network namespace mounted there.
    findmnt --list --noheadings --output TARGET | grep "^$overlay_folder/" | sort -r | xargs -r umount
    rm -rf --one-file-system "$overlay_folder"
}

start_overlay_docker() {
    local deadline=$((SECONDS + 120))
    overlay_name=sandpool$$
    # Told to use no bridge, dockerd would delete docker0, which is the other Docker's. The firewall is the other's too.
    ip link add "$overlay_name" type bridge || return
    overlay_folder=$(mktemp -d /var/tmp/sandpool-docker.XXXXXX) || die "cannot make a folder in /var/tmp"
    trap 'remove_overlay_docker || true' EXIT
    chmod 755 "$overlay_folder"
    echo '{}' >"$overlay_folder/daemon.json"
    mkdir -p build
    # In a session of its own, an interrupt leaves it running for the clean-up. It still ends if this shell is killed.
    env --default-signal setsid setpriv --pdeathsig TERM \
        dockerd --config-file "$overlay_folder/daemon.json" --host "unix://$overlay_folder/docker.sock" \
        --storage-driver overlay2 --data-root "$overlay_folder/data" --exec-root "$overlay_folder/run" \
        --pidfile "$overlay_folder/pid" --containerd-namespace "$overlay_name" \
        --containerd-plugins-namespace "plugins.$overlay_name" \
        --bridge "$overlay_name" --iptables=false --ip6tables=false --ip-forward=false </dev/null >build/dockerd.log 2>&1 &
    overlay_pid=$!
    until overlay_docker version >/dev/null 2>&1; do
        job_is_running "$overlay_pid" && [ $SECONDS -lt $deadline ] || return
        sleep 0.2
    done
}

use_overlay_docker() {
    local driver fault
    [ -z "${DOCKER_HOST:-}" ] && [ "$(id -u)" = 0 ] && have dockerd || return 0
    driver=$("${patient_command[@]}" docker info --format '{{.Driver}}' 2>/dev/null || true)
    case $driver in
    '') fault="does not answer" ;;
    fuse-overlayfs | vfs) fault="stores images with $driver" ;;
    *) return 0 ;;
    esac
    need_packages iproute2
    if start_overlay_docker; then
        say "this host's Docker $fault, so a temporary one with overlay2 is used"
        export DOCKER_HOST=unix://$overlay_folder/docker.sock
    else
        say "a Docker with overlay2 did not start (see build/dockerd.log), so this host's own is tried, which $fault"
    fi
}
