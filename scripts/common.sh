# Helpers for the set-up scripts. Source it from the project's root.
# shellcheck shell=bash

say() { printf 'sandpool: %s\n' "$*" >&2; }

die() {
    say "$*"
    exit 1
}

have() { command -v "$1" >/dev/null 2>&1; }

# sudo drops the environment, and with it the way to a site's package mirrors.
as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    else
        have sudo || die "this step needs root, and sudo is not installed: $*"
        sudo --preserve-env=http_proxy,https_proxy,no_proxy,PIP_INDEX_URL,DEBIAN_MIRROR,BASE,DOCKER_HOST,CI,SANDPOOL_ENGINE_PATIENCE "$@"
    fi
}

# The tests run as root, who must leave no files in another user's checkout.
tests_may_write_bytecode() { [ "$(stat -c %u .)" = 0 ]; }

# Installs those of the named Debian packages that are missing.
need_packages() {
    if ! have apt-get || ! have dpkg-query; then
        say "this is not Debian or Ubuntu; going on as if your system's equivalents of these are installed:"
        say "  $*"
        return
    fi
    local package missing=()
    for package in "$@"; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    say "about to install with apt-get: ${missing[*]}"
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends --no-remove "${missing[@]}" >/dev/null
}

# Prints the number of seconds in that variable, or the default.
# usage: seconds_from VARIABLE DEFAULT
seconds_from() {
    [[ ${!1:-$2} =~ ^[1-9][0-9]*$ ]] || die "$1 must be a whole number of seconds above 0, and not '${!1}'"
    echo "${!1:-$2}"
}

# How long an engine has to answer a question about itself.
engine_patience=$(seconds_from SANDPOOL_ENGINE_PATIENCE 60) || exit
patient_command=(timeout --foreground --kill-after 5 "$engine_patience")

# Whether that engine answers this user, or root. One that hangs ends the script, and so does an interrupt.
# It is asked for `info`, which goes through the network code where Docker can deadlock, as `version` does not.
# usage: engine_answers docker|podman [as_root]
engine_answers() {
    local status=0
    "${2:-command}" "${patient_command[@]}" "$1" info >/dev/null 2>&1 || status=$?
    case $status in
    124 | 137)
        [ "$1" != docker ] || [ -z "${DOCKER_HOST:-}" ] || say "DOCKER_HOST is $DOCKER_HOST"
        die "'$1 info' got no answer in $engine_patience s; restart that engine, or raise SANDPOOL_ENGINE_PATIENCE"
        ;;
    130) exit 130 ;;
    esac
    return $status
}

# Sets `engine` to the one that is named, or else to the first that answers this user. Fails if it does not answer.
# usage: find_engine [docker|podman]
find_engine() {
    for engine in ${1:-docker podman}; do
        engine_answers "$engine" && return
    done
    return 1
}

need_engine() { find_engine "${1:-}" || die "this user cannot reach ${1:-Docker or Podman}; 'make demo' sets an engine up"; }

# Prints the hash of the sources from which that engine's executor image was built, or nothing if it has no image.
# usage: executor_sources docker|podman
executor_sources() {
    "$1" image inspect --format '{{index .Config.Labels "sandpool.sources"}}' sandpool-executor:latest 2>/dev/null || true
}

# usage: build_image docker|podman OPTION...
build_image() {
    local config=/dev/null
    # An empty list of sockets means Podman's own service.
    [ "$1" = docker ] || { config=build/podman.yaml && echo 'engine: {sockets: []}' >"$config" && unset DOCKER_HOST; }
    build/sandpool image build --config "$config" "${@:2}"
}

# For an image: puts $BUILD/sandpool-for-image under the folder, with its loader and its libraries.
lay_out_program() {
    local root=$1 file name arrow path
    install -D -m 755 "${BUILD:?}/sandpool-for-image" "$root/usr/local/bin/sandpool"
    for file in third_party/*/copyright; do install -D -m 644 "$file" "$root/usr/share/doc/sandpool/$file"; done
    # The plain program has the same libraries, and a loader that exists on this host.
    ldd "$BUILD/sandpool" | while read -r name arrow path _; do
        if [[ $name == /* ]]; then
            install -D -m 755 "$name" "$root/opt/sandpool/ld.so"
        elif [ "$arrow" = '=>' ]; then
            install -D -m 644 "$path" "$root/opt/sandpool/$name"
        fi
    done
}
