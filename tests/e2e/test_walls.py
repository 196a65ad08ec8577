"""Each wall stops a probe that gets through without it, and no code runs where an engine drops one."""

import json
import socket
import subprocess

import pytest
from daemon import serving
from harness import BUILD, BUSYBOX, PATIENCE, fenced, refused, stdout_of, succeeded, wait_for
from proxy import editing_sandboxes

CGROUP = "/sys/fs/cgroup"
EXECUTES = "cp /bin/busybox {0}/true && {0}/true"
STRICT = {"extends": "strict", "languages": ["sh"]}

# A script that succeeds only where the wall is missing; the profile; what the control needs beyond the defaults.
PROBES = {
    "read-only root": ("touch /open/file", {}, ["--user=65534"]),
    "non-root user": ('[ "$(id -u)" = 0 ]', {}, []),
    "capabilities": ("grep -q 'CapBnd:.*[1-9a-f]$' /proc/self/status", {}, ["--user=65534"]),
    "no new privileges": ('[ "$(setuid-probe euid)" = 0 ]', {}, ["--user=65534"]),
    "memory": ("dd if=/dev/zero of=/dev/null bs=600M count=1", {}, []),
    "memory, strict": (
        "dd if=/dev/zero of=/dev/null bs=300M count=1",
        STRICT | {"limits": {"address_space": "none"}},
        [],
    ),
    "swap": (
        f"! grep -qx 0 {CGROUP}/memory.swap.max && ! grep -qx 536870912 {CGROUP}/memory/memory.memsw.limit_in_bytes",
        {},
        ["--memory=512m"],
    ),
    "cpus": (
        f"timeout 1 yes; ! cat {CGROUP}/cpu.stat {CGROUP}/cpu/cpu.stat | grep -q '^nr_throttled [1-9]'",
        {"limits": {"cpus": 0.1}},
        [],
    ),
    "pids": ("sh -c 'for _ in $(seq 70); do sleep 60 & done'", {}, []),
    "pids, strict": ("sh -c 'for _ in $(seq 55); do sleep 60 & done'", STRICT, []),
    "workspace size": (
        "mkdir -p /workspace; dd if=/dev/zero of=/workspace/f bs=1M count=129 && true || ! rm /workspace/f",
        {},
        [],
    ),
    "tmp size": ("mkdir -p /tmp; dd if=/dev/zero of=/tmp/f bs=1M count=65", {}, []),
    "shm size": ("dd if=/dev/zero of=/dev/shm/f bs=1M count=33", {}, []),
    "shm size, strict": ("dd if=/dev/zero of=/dev/shm/f bs=1M count=9", STRICT, []),
    "nosuid and nodev": (
        "grep -E ' /(workspace|tmp) ' /proc/mounts | grep -qv nosuid,nodev",
        {},
        ["--tmpfs=/tmp:suid,dev"],
    ),
    "no other writable folder": ("touch /run/f || touch /var/tmp/f || touch /dev/f || touch /etc/hosts", {}, []),
    "noexec workspace, strict": ("mkdir -p /workspace; " + EXECUTES.format("/workspace"), STRICT, []),
    "noexec tmp, strict": ("mkdir -p /tmp; " + EXECUTES.format("/tmp"), STRICT, []),
    "open files": ("ulimit -n 1025", {}, []),
    "open files, strict": ("ulimit -n 33", STRICT, []),
    "core dumps": ("ulimit -c 1", {}, ["--ulimit=core=1024"]),
    "address space, strict": ("dd if=/dev/zero of=/dev/null bs=210M count=1", STRICT, []),
    "file size, strict": ("mkdir -p /tmp; dd if=/dev/zero of=/tmp/f bs=1M count=11", STRICT, []),
    # The kernel holds the limit against sampled ticks, which on a busy host lag behind the time that /proc shows.
    "cpu time": (
        """sh -c 'while read -r _ _ _ _ _ _ _ _ _ _ _ _ _ u s _ </proc/$$/stat; [ $((u + s)) -lt 300 ]; do :; done'""",
        {"limits": {"cpu_time": 1}},
        [],
    ),
    "pid 1's memory": ("cat /proc/1/environ || ls /proc/1/fd", {}, ["--user=65534"]),
}


@pytest.mark.parametrize(("probe", "profile", "control"), PROBES.values(), ids=PROBES)
def test_wall(sandpool, probe, profile, control):
    script = f"if ({probe}) >/dev/null 2>&1; then echo through; else echo stopped; fi"
    assert sandpool.engine.unwalled(script, *control) == "through\n"
    sandpool.configure(**profile)
    assert succeeded(sandpool.sh(script)) == "stopped\n"


def test_network(sandpool):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(0)
        script = f"echo hello | timeout 3 nc 127.0.0.1 {listener.getsockname()[1]}; tail -n +2 /proc/net/route"
        assert succeeded(sandpool.sh(script)) == ""
        with pytest.raises(BlockingIOError):
            listener.accept()
        sandpool.engine.unwalled(script, "--network=host")
        with listener.accept()[0] as caller:
            assert caller.recv(10) == b"hello\n"


def test_environment(sandpool):
    image = f"{BUSYBOX}-env"
    sandpool.engine.import_busybox(image, "ENV FROM_IMAGE=1")
    sandpool.env["FROM_HOST"] = "1"
    try:
        assert "FROM_IMAGE" in sandpool.engine.unwalled("env", image=image)
        variables = succeeded(sandpool.sh("env; pwd", image=image))
    finally:
        sandpool.engine.cli("rmi", image)
    assert "FROM_" not in variables
    assert {"PATH=/bin", "HOME=/tmp/home", "/workspace"} <= set(variables.split())


def test_log_driver(sandpool):
    engine = sandpool.engine
    control = engine.unwalled(
        "echo private; sleep 60", "--detach", "--log-driver=json-file", "--stop-timeout=0"
    ).strip()
    try:
        wait_for(lambda: "private" in engine.cli("logs", control), "the control's log")
    finally:
        engine.cli("rm", "-f", control)
    wait_for(lambda: not engine.own_containers(), "the control to go")
    with sandpool.started("echo private; sleep 60") as process:
        process.stdout.readline()
        assert engine.cli("logs", *engine.own_containers(), check=False) == ""


def test_seccomp(sandpool):
    denied = (
        "ptrace process_vm_readv process_vm_writev pidfd_getfd unshare setns clone keyctl add_key vsock socketpair "
        "vsock_high_bits prlimit setpriority setpriority_user ioprio_set sched_setaffinity sched_setscheduler"
    )
    script = f"probe {denied} clone3 io_uring_enter own_priority own_limit"
    control = sandpool.engine.unwalled(script, "--security-opt=seccomp=unconfined").split()
    walled = succeeded(sandpool.sh(script)).split()
    assert len(control) == len(walled) == len(denied.split()) + 4
    assert "EPERM" not in control
    assert control[-4] != "ENOSYS"
    assert set(walled[:-4]) <= {"EPERM", "ENOSYS"}
    assert walled[-4:] == ["ENOSYS", "ENOSYS", "done", "done"]
    assert sandpool.engine.unwalled("probe prlimit setpriority") == "ESRCH\nESRCH\n"


def test_landlock_is_added_where_the_kernel_has_it(sandpool):
    script = "echo 1000 >/proc/self/oom_score_adj && echo through || echo stopped"
    assert sandpool.engine.unwalled(script, "--user=65534") == "through\n"
    available = int(sandpool.engine.unwalled("probe landlock")) >= 2
    assert succeeded(sandpool.sh(script)) == ("stopped\n" if available else "through\n")


def test_the_warden_is_out_of_reach(sandpool):
    attack = (
        "for signal in {1..64}; do kill -$signal 1; done; prlimit --pid 1 --nofile=4 || echo limits; "
        "renice -n 5 -p 1 || echo priority; unshare -U true || echo namespace; echo x >/proc/1/fd/1 || echo stream"
    )
    result = sandpool.run(fenced(("bash", attack), ("python", "print('still serving')")))
    assert succeeded(result).split("\n") == ["limits", "priority", "namespace", "stream", "still serving", ""]


def test_the_warden_runs_only_as_pid_1():
    done = subprocess.run([BUILD / "warden"], stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
    assert (done.returncode, done.stdout) == (1, b"")
    assert b"only as PID 1" in done.stderr


def host(**changes):
    return lambda spec: spec["HostConfig"].update(changes)


def tmpfs(path, old, new):
    def edit(spec):
        mounts = spec["HostConfig"]["Tmpfs"]
        mounts[path] = mounts.get(path, old).replace(old, new)

    return edit


def as_root(spec):
    spec["User"] = "0:0"


DROPPED = {
    "root": (as_root, "non-root user"),
    "capabilities": (host(CapDrop=[]), "capabilities"),
    "writable root": (host(ReadonlyRootfs=False), "read-only root"),
    "network": (host(NetworkMode="host"), "network"),
    "no memory limit": (host(Memory=0, MemorySwap=0), "memory"),
    "loose memory limit": (host(Memory=1 << 30, MemorySwap=1 << 30), "memory"),
    "swap": (host(MemorySwap=1 << 30), "swap"),
    "cpus": (host(CpuQuota=150000), "cpus"),
    "pids": (host(PidsLimit=65), "pids"),
    "log driver": (host(LogConfig={"Type": "json-file"}), "log driver"),
    "workspace size": (tmpfs("/workspace", "size=134217728", "size=234217728"), "tmpfs"),
    "suid tmp": (tmpfs("/tmp", "nosuid", "suid"), "tmpfs"),
    "shm": (host(ShmSize=64 << 20), "tmpfs"),
    "extra mount": (tmpfs("/extra", "", "rw,size=1048576"), "read-only mounts"),
}


@pytest.mark.parametrize(("edit", "wall"), DROPPED.values(), ids=DROPPED)
def test_a_dropped_wall_is_a_refusal(sandpool, interpose, edit, wall):
    interpose(sandpool, on_request=editing_sandboxes(edit))
    refused(sandpool.sh("echo ran"), f"the {wall} wall is missing, so nothing ran", "; ")


def test_the_warden_itself_bars_new_privileges(sandpool, interpose):
    interpose(sandpool, on_request=editing_sandboxes(host(SecurityOpt=[])))
    assert succeeded(sandpool.sh("setuid-probe euid")) == "65534\n"


def test_an_engine_that_cannot_execute_under_no_new_privileges(once, interpose):
    """As Snap's Docker. That takes AppArmor, with which tests/engines has the real thing."""
    denied = ["sh", "-c", "echo 'exec /warden: operation not permitted' >&2; exit 1"]
    asked = []

    def confined(spec):
        asked.append(spec["HostConfig"].get("SecurityOpt"))
        if asked[-1]:
            spec["Entrypoint"] = denied

    interpose(once, on_request=editing_sandboxes(confined))
    assert succeeded(once.sh("setuid-probe euid")) == "65534\n"
    assert asked == [["no-new-privileges"], None]
    interpose(once, on_request=editing_sandboxes(lambda spec: spec.update(Entrypoint=denied)))
    refused(once.sh("echo ran"), "operation not permitted", "Snap's Docker", "daemon.json")


def test_a_warden_that_may_not_signal_runs_nothing(sandpool, interpose):
    rules = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["kill"], "action": "SCMP_ACT_ERRNO"}]}
    file = sandpool.folder / "seccomp.json"
    file.write_text(json.dumps(rules))
    option = f"seccomp={file.read_text() if sandpool.engine.name == 'docker' else file}"
    interpose(sandpool, on_request=editing_sandboxes(host(SecurityOpt=["no-new-privileges", option])))
    refused(sandpool.sh("echo ran"), "the timeout wall is missing, so nothing ran", "allow those signals")


def test_a_process_that_the_warden_may_not_kill_ends_the_sandbox(engine):
    with serving(engine.socket, image=BUSYBOX, pool={"min": 1, "max": 1}) as daemon:
        client = daemon.client()
        session = client.open()
        sandbox = client.status()["sessions"][0]["sandbox"]
        engine.cli("exec", "--detach", "--user=4242", sandbox, "sleep", "600")
        client.run("until ps -o user | grep -q 4242; do sleep 0.1; done", "sh", session, timeout=PATIENCE)
        result = client.run("sleep 600", "sh", session, timeout=0.2)
        refused(result, "was lost", "not allowed to kill a process")


def test_a_quota_may_be_rounded_up_to_a_whole_percent(once, interpose):
    """As under systemd's cgroup driver, with which tests/engines has the real thing."""
    once.configure(limits={"cpus": 0.125})
    interpose(once, on_request=editing_sandboxes(host(CpuQuota=13000)))
    assert succeeded(once.sh("echo ran")) == "ran\n"
    interpose(once, on_request=editing_sandboxes(host(CpuQuota=13100)))
    refused(once.sh("echo ran"), "the cpus wall is missing")


def test_a_warden_that_is_not_pid_1_runs_nothing(once, interpose):
    interpose(
        once,
        on_request=editing_sandboxes(lambda spec: spec.update(Entrypoint=["sh", "-c", f"{spec['Entrypoint'][0]}; :"])),
    )
    refused(once.sh("echo ran"), "only as PID 1")


def test_only_the_named_limit_is_waived(sandpool, interpose):
    interpose(sandpool, on_request=editing_sandboxes(host(PidsLimit=1000, CpuQuota=200000, CpuPeriod=100000)))
    sandpool.configure(waive=["cpus"])
    refused(sandpool.sh("echo ran"), "the pids wall", "waive: [pids]")
    sandpool.configure(waive=["cpus", "pids"])
    assert succeeded(sandpool.sh("echo ran")) == "ran\n"


def test_an_images_own_settings_open_nothing(sandpool):
    image = f"{BUSYBOX}-settings"
    changes = ['VOLUME ["/open", "/workspace"]', "USER 0", "WORKDIR /tmp", 'ENTRYPOINT ["false"]', 'CMD ["x"]']
    sandpool.engine.import_busybox(image, *changes)
    try:
        result = sandpool.sh("id -u; touch /open/f || touch mine; ls", image=image)
    finally:
        sandpool.engine.cli("rmi", image)
    assert succeeded(result) == "65534\nmine\n"


def test_a_profile_sets_variables_folders_and_the_user(sandpool):
    shared = sandpool.folder / "shared"
    shared.mkdir()
    shared.chmod(0o777)
    (shared / "table.py").write_text("ROWS = 3")
    sandpool.configure(
        user="4242:4343",
        workspace="/mnt/data/",
        env={"GREETING": "a b; $c", "PYTHONPATH": "/data", "LANG": "C"},
        tmpfs=[{"path": "/scratch", "size": "2m"}],
        mounts=[{"source": str(shared), "path": "/data"}],
    )
    script = (
        'id -u; id -g; pwd; echo "$GREETING $LANG"; python3 -c "import os, table; print(table.ROWS, os.cpu_count())"; '
        "touch /data/new || echo read-only; head -c 3M /dev/zero >/scratch/f; stat -c %s /scratch/f"
    )
    assert succeeded(sandpool.bash(script)) == "4242\n4343\n/mnt/data\na b; $c C\n3 1\nread-only\n2097152\n"


def test_the_runtime_is_the_one_asked_for_or_nothing_runs(sandpool):
    default = "{{.DefaultRuntime}}" if sandpool.engine.name == "docker" else "{{.Host.OCIRuntime.Name}}"
    sandpool.configure(runtime=sandpool.engine.cli("info", "--format", default).strip())
    assert succeeded(sandpool.sh("echo ran")) == "ran\n"
    sandpool.configure(runtime="absent-runtime")
    refused(sandpool.sh("echo ran"), "absent-runtime")


def test_a_profile_can_deny_ip_sockets(once):
    code = "import socket\nsocket.socketpair()\nprint('unix')\nsocket.socket(socket.AF_INET)"
    assert once.python(code)["status"] == "ok"
    once.configure(ip_sockets=False)
    result = once.python(code)
    assert (result["status"], stdout_of(result)) == ("failed", "unix\n")
    assert "no network" in result["hint"]
    once.configure(ip_sockets=False, egress=["a.org"])
    refused(once.python(code), "needs 'ip_sockets: true'")
