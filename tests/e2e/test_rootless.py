"""Rootless Podman, as a user made for the purpose. `make test-rootless` runs this on cgroup v2 with systemd too."""

import contextlib
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest
from harness import BUSYBOX, PATIENCE, PROGRAM, Engine, Sandpool, refused, succeeded, wait_for
from test_doctor import WALLS, examine
from test_walls import PROBES

CGROUP_2 = Path("/sys/fs/cgroup/cgroup.controllers").exists()
# Only systemd hands controllers to a user.
CAN_DELEGATE = CGROUP_2 and Path("/run/systemd/system").exists()
WAIVERS = {"memory": ["memory", "swap"], "cpu": ["cpus"], "pids": ["pids"]}
REMEDY = "Delegate=cpu memory pids" if CGROUP_2 else "cgroup v2"


def as_root(*argv):
    subprocess.run(argv, check=True, timeout=PATIENCE)


class UsersPodman(Engine):
    def __init__(self, account, runtime):
        super().__init__("podman", "")
        self.uid, self.home = account.pw_uid, Path(account.pw_dir)
        self.env = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": account.pw_dir, "XDG_RUNTIME_DIR": str(runtime)}
        self.options = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}

    def cli(self, *args, check=True, stdin=None):
        return super().cli(*args, check=check, stdin=stdin, env=self.env, cwd=self.home, **self.options)

    def missing_controllers(self):
        listed = Path(f"/sys/fs/cgroup/user.slice/user-{self.uid}.slice/user@{self.uid}.service/cgroup.controllers")
        return WAIVERS.keys() - (listed.read_text().split() if CAN_DELEGATE else [])


class UsersSandpool(Sandpool):
    """With no socket to find, it starts a private Podman service."""

    def __init__(self, engine):
        super().__init__(engine, engine.home)
        self.binary = shutil.copy(PROGRAM, engine.home)
        del self.env["DOCKER_HOST"]
        self.env |= engine.env

    def configure(self, engine=None, **profile):
        super().configure(engine=engine or {"sockets": []}, **profile)
        (self.folder / "sandpool.yaml").chmod(0o644)

    def raw(self, *args, **options):
        return super().raw(*args, **options, **self.engine.options)


def remove_user(name):
    """Podman leaves a process that holds the user namespace, and a lock file."""
    uid = pwd.getpwnam(name).pw_uid

    def none_left():
        listed = subprocess.run(["ps", "-o", "pid=,stat=", "-U", str(uid)], capture_output=True, text=True).stdout
        pids = [int(pid) for pid, state in map(str.split, listed.splitlines()) if state[0] != "Z"]
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return not pids

    wait_for(none_left, "the user's processes to end")
    Path(f"/dev/shm/libpod_rootless_lock_{uid}").unlink(missing_ok=True)
    as_root("userdel", "--force", name)


@contextlib.contextmanager
def new_user():
    """Gives the command of a user whose Podman has the busybox image."""
    name = f"sandpool-{uuid.uuid4().hex[:8]}"
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        as_root("useradd", "--create-home", "--home-dir", folder / "home", "--key", "UID_MIN=50000", name)
        stack.callback(remove_user, name)
        account = pwd.getpwnam(name)
        if CAN_DELEGATE:
            runtime = Path(f"/run/user/{account.pw_uid}")
            stack.callback(as_root, "systemctl", "stop", f"user@{account.pw_uid}.service")
            as_root("systemctl", "start", f"user@{account.pw_uid}.service")
        else:
            runtime = folder / "run"
            runtime.mkdir(0o700)
            os.chown(runtime, account.pw_uid, account.pw_gid)
        engine = UsersPodman(account, runtime)
        engine.import_busybox(BUSYBOX)
        yield UsersSandpool(engine)
        assert engine.own_containers() == []


@pytest.fixture(scope="module")
def user():
    with new_user() as command:
        yield command


@pytest.fixture
def waivers(user):
    """All four on cgroup v1, and none where systemd delegates every controller."""
    return [waiver for name in user.engine.missing_controllers() for waiver in WAIVERS[name]]


def test_nothing_runs_unless_the_limits_hold(user, waivers):
    user.configure()
    result = user.sh("echo ran; cd /sys/fs/cgroup; cat memory.max memory.swap.max cpu.max pids.max")
    if waivers:
        refused(result, "wall is missing, so nothing ran", REMEDY, "waive")
    else:
        assert succeeded(result) == "ran\n536870912\n0\n100000 100000\n64\n"


def test_each_missing_limit_needs_its_own_waiver(user, waivers):
    for kept in set(waivers) - {"swap"}:
        user.configure(waive=[each for each in waivers if each != kept])
        refused(user.sh("echo ran"), "wall is missing, so nothing ran", REMEDY)
    user.configure(waive=waivers)
    assert succeeded(user.sh("echo ran")) == "ran\n"


def test_the_other_walls_hold(user, waivers):
    user.configure(waive=waivers)
    missing = user.engine.missing_controllers()
    results = {each["check"]: each["result"] for each in examine(user, "--profile", "default")[0]}
    assert {wall: results[wall] for wall in WALLS} == {wall: "waived" if wall in missing else "ok" for wall in WALLS}

    # Doctor has tried the cgroup limits.
    probes = {
        name: probe
        for name, (probe, profile, _) in PROBES.items()
        if not profile and name not in WAIVERS["memory"] + ["pids"]
    }
    blocks = [
        f'if ({probe}) >/dev/null 2>&1; then echo "through: {name}"; else echo stopped; fi'
        for name, probe in probes.items()
    ]
    assert succeeded(user.sh(*blocks)) == "stopped\n" * len(probes)
