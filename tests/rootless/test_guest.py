"""What only a host with systemd and cgroup v2 can show. It changes that host, so it runs only in the guest, as root."""

import contextlib
import json
import pwd
import re
import socket
import subprocess
from pathlib import Path

import pytest
from daemon import Client
from harness import BUSYBOX, EXECUTOR, PATIENCE, PROGRAM, Engine, Sandpool, listens, refused, succeeded, wait_for
from test_doctor import WALLS, examine
from test_rootless import as_root, new_user

assert Path("/job/command").exists() and socket.gethostname() == "guest", "run this in a guest"  # noqa: PT018

LIMITS = "cd /sys/fs/cgroup; cat memory.max memory.swap.max cpu.max pids.max"
DEFAULT_LIMITS = "536870912\n0\n100000 100000\n64\n"
HOG = "dd if=/dev/zero of=/dev/null bs=100M count=1"
LOCAL = {"backend": "local"}


@pytest.fixture(scope="module")
def user():
    with new_user() as command:
        yield command


@pytest.fixture(scope="module")
def docker():
    engine = Engine("docker", "/var/run/docker.sock")
    engine.import_busybox(BUSYBOX)
    return engine


def logged_in(user, *argv):
    """With what a login gives, and none of the tests' settings."""
    options = {"env": user.engine.env, "cwd": user.folder, "timeout": PATIENCE} | user.engine.options
    done = subprocess.run(argv, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def sh(command, script, *flags):
    return command.run(script, "--lang", "sh", *flags)


def holds_out_of_memory(command, *flags):
    result = sh(command, HOG, *flags)
    assert (result["status"], result["exit_code"]) == ("out_of_memory", 137), result
    assert "64 MiB" in result["hint"]


def test_out_of_memory_on_rootless_podman(user):
    user.configure(limits={"memory": "64m"})
    holds_out_of_memory(user, "--image", BUSYBOX)


def test_doctor_and_out_of_memory_on_docker(docker, tmp_path):
    command = Sandpool(docker, tmp_path)
    command.configure(limits={"memory": "64m"})
    results = {each["check"]: each["result"] for each in examine(command, "--profile", "default")[0]}
    assert [wall for wall in WALLS if results[wall] != "ok"] == []
    holds_out_of_memory(command, "--image", BUSYBOX)


@contextlib.contextmanager
def warm_client(path):
    wait_for(lambda: listens(path), "the service")
    with contextlib.closing(Client(path)) as client:
        wait_for(lambda: len(client.sandboxes("idle")) >= 2, "the pool to fill")
        yield client


def test_the_user_units_reuse_and_rotate(user):
    """As docs/operating.md has it, but for the image: building one needs a network."""
    user.engine.cli("tag", BUSYBOX, EXECUTOR)
    path = user.folder / ".local/state/sandpool/sandpool.sock"
    logged_in(user, "systemctl", "--user", "enable", "--now", "podman.socket")
    logged_in(user, "systemctl", "--user", "enable", "--now", "sandpool.service", "sandpool-rebuild.timer")
    try:
        with warm_client(path) as client:
            first = set(client.sandboxes())
            # One more run than there are sandboxes, so at least one serves twice.
            for _ in range(len(first) + 1):
                assert succeeded(client.run(f"ls; touch left; {LIMITS}", "sh")) == DEFAULT_LIMITS
                wait_for(lambda: first <= set(client.sandboxes("idle")), "the scrub")
            assert client.run(HOG.replace("100M", "600M"), "sh", timeout=PATIENCE)["status"] == "out_of_memory"
        assert "default" in logged_in(user, "sandpool", "status")

        logged_in(user, "systemctl", "--user", "start", "sandpool-rotate.service")
        with warm_client(path) as client:
            wait_for(lambda: first.isdisjoint(client.sandboxes()), "the old sandboxes to go")
            assert succeeded(client.run("echo ran", "sh")) == "ran\n"
    finally:
        logged_in(user, "systemctl", "--user", "disable", "--now", "sandpool.service", "podman.socket")
    assert logged_in(user, "systemctl", "--user", "show", "--value", "-p", "Result", "sandpool.service") == "success\n"
    assert user.engine.own_containers() == []


@pytest.fixture(params=["root", "user"])
def local(request, tmp_path):
    return request.getfixturevalue("user") if request.param == "user" else Sandpool(Engine("none", "/absent"), tmp_path)


def test_local_has_cgroup_limits(local):
    local.configure(engine=LOCAL)
    assert succeeded(sh(local, LIMITS)) == DEFAULT_LIMITS
    local.configure(engine=LOCAL, limits={"memory": "64m"})
    holds_out_of_memory(local)
    report = json.loads(local.raw("doctor", "--json", "--profile", "default").stdout)
    assert [each for each in report["checks"] if each["result"] != "ok"] == []
    assert {each["check"] for each in report["checks"]} >= set(WALLS)
    wait_for(lambda: not list(Path("/sys/fs/cgroup").glob("**/sandpool-*.scope")), "the scopes to go")


def test_a_controller_that_is_not_delegated_is_a_refusal_whose_remedy_works():
    """As before systemd 252. Memory cannot be withheld like this: the user gets it whatever the list says."""
    # The empty line drops systemd's own list. The remedy's file sorts after this one.
    withheld = Path("/etc/systemd/system/user@.service.d/00-withheld.conf")
    withheld.parent.mkdir(exist_ok=True)
    withheld.write_text("[Service]\nDelegate=\nDelegate=memory pids\n")
    as_root("systemctl", "daemon-reload")
    try:
        with new_user() as user:
            assert user.engine.missing_controllers() == {"cpu"}

            def attempts():
                user.configure()
                yield sh(user, LIMITS, "--image", BUSYBOX)
                user.configure(engine=LOCAL)
                yield sh(user, LIMITS)

            remedies = set()
            for result in attempts():
                refused(result, "must delegate")
                remedies.add(
                    re.search(r"'(.*)' and '(.*)' to (\S+), run '(.*)', and '(.*?)'", result["error"]).groups()
                )
            ((section, setting, file, *commands),) = remedies
            Path(file).write_text(f"{section}\n{setting}\n")
            for command in commands:
                as_root(*command.replace("UID", str(user.engine.uid)).split())
            assert [succeeded(result) for result in attempts()] == [DEFAULT_LIMITS] * 2
    finally:
        for file in withheld.parent.iterdir():
            file.unlink()
        as_root("systemctl", "daemon-reload")


def test_the_system_service_outlives_a_restart_of_docker(docker):
    docker.cli("tag", BUSYBOX, EXECUTOR)
    as_root("usermod", "-aG", "docker", "sandpool")
    as_root("systemctl", "enable", "--now", "sandpool.service")
    path = "/var/lib/sandpool/sandpool.sock"
    show = ["systemctl", "show", "--value", "-p", "MainPID", "sandpool.service"]
    try:
        pid = int(subprocess.check_output(show))
        assert Path(f"/proc/{pid}").stat().st_uid == pwd.getpwnam("sandpool").pw_uid
        with warm_client(path) as client:
            assert succeeded(client.run(LIMITS, "sh")) == DEFAULT_LIMITS
        as_root("systemctl", "start", "sandpool-rotate.service")
        with warm_client(path) as client:
            before = set(client.sandboxes())
        as_root("systemctl", "restart", "docker")
        with warm_client(path) as client:
            wait_for(lambda: set(client.sandboxes("idle")) - before, "the pool to refill")
            assert succeeded(client.run("echo ran", "sh")) == "ran\n"
        assert int(subprocess.check_output(show)) == pid
        as_root(PROGRAM, "audit", "verify")
    finally:
        as_root("systemctl", "disable", "--now", "sandpool.service")
    assert docker.own_containers() == []
