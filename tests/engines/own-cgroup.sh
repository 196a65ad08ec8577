# A folder and a cgroup for a test's own daemons, which go when the script that sources this ends.
# shellcheck shell=bash

work=$(mktemp -d)
cgroup=sandpool-test-${work##*.}
mapfile -t hierarchies < <(findmnt -rn -t cgroup,cgroup2 -o TARGET)

clean_up() {
    for hierarchy in "${hierarchies[@]}"; do
        [ ! -d "$hierarchy/$cgroup" ] || find "$hierarchy/$cgroup" -depth -type d -exec rmdir {} + || true
    done
    rm -rf --one-file-system "$work"
}
trap clean_up EXIT

for hierarchy in "${hierarchies[@]}"; do
    mkdir "$hierarchy/$cgroup"
    for file in cpuset.cpus cpuset.mems; do
        [ ! -f "$hierarchy/$file" ] || cat "$hierarchy/$file" >"$hierarchy/$cgroup/$file"
    done
done
