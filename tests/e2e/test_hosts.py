"""Hosts other than a plain container: gVisor, bubblewrap, and a command of the operator's."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from daemon import Daemon, serving
from harness import (
    BUILD,
    BUSYBOX,
    ROOT,
    Engine,
    Sandpool,
    background,
    fenced,
    listens,
    paths,
    refused,
    succeeded,
    wait_for,
)
from proxy import editing_sandboxes
from streams import Workspace, refusal, use_workspace
from test_doctor import examine
from test_walls import PROBES, host

LOCAL = {"backend": "local", "limits": "rlimits", "user": "nobody"}


@pytest.fixture(scope="module")
def gvisor(podman):
    """A second service on the same storage, whose default runtime is gVisor."""
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder, "podman.sock")
        runtime = ["--runtime=runsc", "--runtime-flag=network=none"]
        with background(["podman", *runtime, "system", "service", "--time=0", f"unix://{socket}"], cwd=folder):
            wait_for(lambda: listens(socket), "Podman's service")
            yield Engine("podman", str(socket))


@pytest.fixture
def in_gvisor(gvisor, tmp_path):
    command = Sandpool(gvisor, tmp_path)
    command.configure(runtime="runsc", limits={"memory": "128m"})
    yield command
    assert gvisor.own_containers() == []


def test_doctor_passes_under_gvisor(in_gvisor):
    checks, failed = examine(in_gvisor, "--profile", "default")
    assert (failed, [each["check"] for each in checks if each["result"] != "ok"]) == ({}, ["warden"])


def test_gvisor_has_processes_only_if_it_can_keep_track_of_their_children(gvisor):
    with (
        serving(gvisor.socket, runtime="runsc", pool={"min": 1}, python={"preload": []}) as daemon,
        Workspace(daemon) as own,
    ):
        if succeeded(own.run("import ctypes; print(ctypes.CDLL(None).prctl(36, 1))", "python")) == "0\n":
            use_workspace(own, b"word")
        else:
            answer = own.call("POST", "/processes", {"argv": ["true"]})
            assert refusal(answer) == (503, "wall_missing")
            assert "PR_SET_CHILD_SUBREAPER" in answer.json()["detail"]


def test_gvisor_serves_one_session_a_sandbox(gvisor):
    with serving(gvisor.socket, runtime="runsc", pool={"min": 1}, python={"preload": []}) as daemon:
        client = daemon.client()
        session = client.open()
        first = client.status()["sessions"][0]["sandbox"]
        assert succeeded(client.run("uname -r", "sh", session)).strip() != os.uname().release
        assert paths(client.run("open('made', 'w').write('x')", session=session)) == ["made"]
        assert client.run("while True: pass", session=session, timeout=0.2)["status"] == "timeout"
        client.end(session)
        wait_for(lambda: first not in client.sandboxes(), "the sandbox to go")
        assert client.run("kill -KILL 1; sleep 60", "sh")["status"] == "error"
        assert succeeded(client.run("import os; print(os.listdir())")) == "['.sandpool-block.py']\n"


def test_gvisor_must_be_asked_for_and_be_real(in_gvisor, podman, tmp_path, interpose):
    in_gvisor.configure(limits={"pids": 512})  # or gVisor's own threads may not fit
    refused(in_gvisor.sh("echo ran"), "the runtime wall", "set the profile's 'runtime' to runsc")
    assert list(examine(in_gvisor, "--profile", "default")[1]) == ["start"]
    plain = Sandpool(podman, tmp_path)
    plain.configure(runtime="runsc")
    refused(plain.sh("echo ran"), "the runtime wall", "not 'runsc'")

    impostor = tmp_path / "runsc"
    impostor.symlink_to(shutil.which("runc"))
    plain.env["DOCKER_HOST"] = f"unix://{(socket := Path(podman.socket).with_name('impostor.sock'))}"
    with background(["podman", "--runtime", impostor, "system", "service", plain.env["DOCKER_HOST"]], cwd=tmp_path):
        wait_for(lambda: listens(socket), "Podman's service")
        refused(plain.sh("echo ran"), "the runtime wall", "is not gVisor")


@pytest.mark.parametrize(
    ("edit", "wall"),
    [(host(Memory=0, MemorySwap=0), "memory"), (host(MemorySwap=1 << 30), "swap"), (host(CpuQuota=150000), "cpus")],
)
def test_a_limit_dropped_around_gvisor_is_a_refusal(in_gvisor, interpose, edit, wall):
    interpose(in_gvisor, on_request=editing_sandboxes(edit))
    refused(in_gvisor.sh("echo ran"), f"the {wall} wall is missing")


@pytest.fixture
def local(tmp_path):
    command = Sandpool(Engine("none", "/absent"), tmp_path)
    command.configure(engine=LOCAL)
    return command


def test_doctor_passes_with_no_engine(local):
    report = json.loads(local.raw("doctor", "--json").stdout)
    assert {(each["check"], each["result"]) for each in report["checks"] if each["result"] != "ok"} == {
        ("cpu", "waived")
    }


@pytest.mark.parametrize("wall", [name for name in PROBES if name not in ("swap", "cpus", "no new privileges")])
def test_wall_with_no_engine(local, wall):
    """tests/e2e/test_walls.py shows that each of these gets through where its wall is missing."""
    probe, profile, _ = PROBES[wall]
    local.configure(engine=LOCAL, **profile)
    script = (
        f"if ({probe.replace('/bin/busybox', '/bin/true')}) >/dev/null 2>&1; then echo through; else echo stopped; fi"
    )
    assert succeeded(local.run(script, "--lang", "sh")) == "stopped\n"


def test_local_code_sees_little_of_the_host(local):
    local.env["FROM_HOST"] = "1"
    with socket.create_server(("127.0.0.1", 0)) as listener, open(ROOT / "README.md") as left_open:
        script = (
            f"ls -d /root /home /var /run /etc/shadow {ROOT}; env | grep -c FROM_HOST; ls /proc/self/fd | xargs; "
            f"echo >/dev/tcp/127.0.0.1/{listener.getsockname()[1]} || echo no network; whoami; "
            "cp /bin/true /dev/shm; /dev/shm/true || echo noexec; cp /bin/true .; ./true && echo exec; "
            "dmesg || echo shut"
        )
        done = local.raw("run", "--lang", "bash", stdin=script.encode(), pass_fds=[left_open.fileno()])
    assert done.stdout.decode() == "0\n0 1 2 3\nno network\nsandbox\nnoexec\nexec\nshut\n"


def descendants(pid):
    children = "".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")).split()
    return [each for child in children for each in [child, *descendants(child)]]


def test_local_code_runs_as_the_dedicated_user_and_ends_with_sandpool(local):
    (local.folder / "block.sh").write_text("echo started; sleep 600")
    with background(local.argv("run", "block.sh"), env=local.env, cwd=local.folder, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"started\n"
        inside = descendants(process.pid)
        identities = {tuple(Path(f"/proc/{pid}/status").read_text().split("Uid:")[1].split()[:9]) for pid in inside}
        assert identities == {("65534",) * 4 + ("Gid:",) + ("65534",) * 4}
        process.kill()
        wait_for(lambda: not any(os.path.exists(f"/proc/{pid}/root/.sandpool") for pid in inside), "the sandbox to end")
    for user in ("root", "absent-user"):
        local.configure(engine=LOCAL | {"user": user})
        refused(local.bash("echo ran"), "code never runs as root", "engine.user")


def test_local_works_for_an_ordinary_user_and_a_daemon(tmp_path):
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, 65534, 65534)
        program = shutil.copy(ROOT / "build/sandpool", folder)
        Path(folder, "config").write_text(json.dumps({"engine": LOCAL}))
        options = {"env": {"HOME": folder}, "user": 65534, "group": 65534, "cwd": folder}
        reply = fenced(("python", "open('a', 'w').write('shared')"), ("sh", "cat a")).encode()
        assert subprocess.check_output([program, "run", "--config", "config"], input=reply, **options) == b"shared"

    daemon = Daemon("/absent", tmp_path)
    daemon.configure(pool={"min": 1, "max": 1}, sections={"engine": LOCAL})
    with daemon.running():
        client = daemon.client()
        assert paths(client.run("open('left', 'w')")) == ["left"]
        first = client.sandboxes()
        assert (succeeded(client.run("ls", "sh")), client.sandboxes()) == ("", first)
        assert daemon.command("rotate").returncode == 0
        assert succeeded(client.run("print(2**10)")) == "1024\n"
        assert client.sandboxes("idle") != first


def test_local_has_processes_terminals_watches_and_ports(tmp_path):
    daemon = Daemon("/absent", tmp_path)
    daemon.configure(pool={"min": 1}, sections={"engine": LOCAL})
    with daemon.running(), Workspace(daemon) as own:
        use_workspace(own, b"word")


def test_local_is_never_a_fallback_and_weakens_nothing_unasked(local):
    refused(local.bash("echo ran", "--image", BUSYBOX), "take 'image' and 'runtime' out")
    local.configure()
    refused(local.bash("echo ran"), "/absent")
    local.configure(engine=LOCAL | {"limits": "cgroup"})
    result = local.bash("cat /sys/fs/cgroup/memory.max")
    if os.path.exists("/run/systemd/system") and os.path.exists("/sys/fs/cgroup/cgroup.controllers"):
        assert succeeded(result) == "536870912\n"
    else:
        refused(result, "systemd and cgroup v2", "limits: rlimits")


def test_local_with_no_landlock_refuses_only_a_profile_that_needs_it(local):
    plain = local.argv
    local.argv = lambda *args: [BUILD / "probe", "without-landlock", *plain(*args)]
    assert succeeded(local.bash("cp /bin/true /dev/shm && /dev/shm/true && echo ran")) == "ran\n"
    local.configure(engine=LOCAL, exec=False)
    refused(local.bash("echo ran"), "the noexec wall is missing", "/workspace", "Linux 5.19", "exec: true")
    local.configure(engine=LOCAL, tmpfs=[{"path": "/scratch", "size": "1m", "exec": False}])
    refused(local.bash("echo ran"), "the noexec wall is missing", "/scratch")


def test_local_with_no_user_namespaces_names_the_cure(local):
    """Each user namespace has its own copy of that sysctl, so the host's stays as it is."""
    plain = local.argv
    unshare = ["unshare", "--map-user=65534", "--map-group=65534", "--keep-caps"]
    turn_off = 'echo 0 >/proc/sys/user/max_user_namespaces && exec setpriv --inh-caps=-all --ambient-caps=-all "$@"'
    local.argv = lambda *args: [*unshare, "sh", "-ec", turn_off, "sh", *plain(*args)]
    refused(local.bash("echo ran"), "bwrap: ", "raise the sysctl user.max_user_namespaces")


def test_a_command_of_the_operators_is_told_the_profile_and_held_to_its_walls(local):
    def use(script, **profile):
        engine = {"backend": "command", "command": ["sh", "-c", script], "limits": "rlimits", "user": "nobody"}
        local.configure(engine=engine, **profile)
        return local.bash("echo ran")

    preset = 'exec sh "$SANDPOOL_KIT/current/local.sh"'
    local.env["SANDPOOL_TOKEN"] = "secret"
    assert succeeded(use(f"env -0 >{local.folder}/told; {preset}", image="mine:1", waive=["cpus"])) == "ran\n"
    told = dict(entry.split("=", 1) for entry in (local.folder / "told").read_text().split("\0")[:-1])
    documented = (ROOT / "docs/backends.md").read_text()
    assert [name for name in told if name.startswith("SANDPOOL") and f"`{name}`" not in documented] == []
    assert told["SANDPOOL_TMPFS"] == "/workspace:134217728:exec\n/tmp:67108864:exec\n/dev/shm:33554432:noexec"
    assert (told["SANDPOOL_IMAGE"], told["SANDPOOL_PIDS"], "SANDPOOL_MILLICPUS" in told) == ("mine:1", "64", False)

    refused(use(f'SANDPOOL_TMPFS=$(echo "$SANDPOOL_TMPFS" | sed s/:134/:234/); {preset}'), "the tmpfs wall")
    with tempfile.NamedTemporaryFile("w") as sharing:
        script = (ROOT / "src/backend/command/local.sh").read_text().replace("--mqueue /dev/mqueue", "")
        print(script.replace("--unshare-all", "--unshare-pid --unshare-net --unshare-uts"), file=sharing, flush=True)
        os.chmod(sharing.name, 0o644)
        refused(use(f"exec sh {sharing.name}"), "the namespace wall", "ns/ipc")
    assert succeeded(use(f"seq 100000 >&2; {preset}")) == "ran\n"
    refused(use('exec "$SANDPOOL_KIT/current/warden"'), "only as PID 1")
    refused(use("echo no hypervisor >&2; exit 1"), "no hypervisor")
    refused(use("echo this is no warden"), "its warden never would")
    local.configure(engine={"backend": "command", "command": "/absent"})
    refused(local.bash("echo ran"), "cannot run /absent")
