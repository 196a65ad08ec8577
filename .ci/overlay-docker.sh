# Where this host's Docker has a slow storage driver, starts a temporary Docker with overlay2 and sets DOCKER_HOST to it.
# With fuse-overlayfs, an image's build, a sandbox's start and Python's imports each take twice the processor time.
# The host's Docker is left as it is. Source this after scripts/common.sh; it takes the shell's EXIT trap.
# shellcheck shell=bash

remove_overlay_docker() {
    [ -z "${overlay_pid:-}" ] || { kill "$overlay_pid" 2>/dev/null && wait "$overlay_pid"; } || true
    ip link delete "$overlay_name" || true
    # Docker leaves the host's network namespace mounted there.
    findmnt --list --noheadings --output TARGET | { grep "^$overlay_folder/" || true; } | sort -r | xargs -r umount || true
    rm -rf --one-file-system "$overlay_folder" || true
}

use_overlay_docker() {
    local driver host deadline=$((SECONDS + 120))
    [ -z "${DOCKER_HOST:-}" ] && [ "$(id -u)" = 0 ] && have dockerd || return 0
    driver=$(docker info --format '{{.Driver}}')
    [[ $driver =~ ^(fuse-overlayfs|vfs)$ ]] || return 0

    need_packages iproute2
    overlay_name=sandpool$$
    overlay_folder=$(mktemp -d /var/tmp/sandpool-docker.XXXXXX)
    host=unix://$overlay_folder/docker.sock
    trap remove_overlay_docker EXIT
    chmod 755 "$overlay_folder"
    echo '{}' >"$overlay_folder/daemon.json"
    # Told to use no bridge, dockerd would delete docker0, which is the other Docker's. The firewall is the other's too.
    ip link add "$overlay_name" type bridge
    env --default-signal dockerd --config-file "$overlay_folder/daemon.json" --host "$host" --storage-driver overlay2 \
        --data-root "$overlay_folder/data" --exec-root "$overlay_folder/run" --pidfile "$overlay_folder/pid" \
        --containerd-namespace "$overlay_name" --containerd-plugins-namespace "plugins.$overlay_name" \
        --bridge "$overlay_name" --iptables=false --ip6tables=false --ip-forward=false \
        </dev/null >"$overlay_folder/log" 2>&1 &
    overlay_pid=$!

    until docker --host "$host" version >/dev/null 2>&1; do
        if ! kill -0 "$overlay_pid" 2>/dev/null || [ $SECONDS -gt $deadline ]; then
            say "a Docker with overlay2 did not start, so this host's own is used: $(tail -n 1 "$overlay_folder/log")"
            return 0
        fi
        sleep 0.2
    done
    say "this host's Docker stores images with $driver, so a temporary one with overlay2 is used"
    export DOCKER_HOST=$host
}
