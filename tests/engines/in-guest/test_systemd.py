"""Engines on cgroup v2 under systemd's driver, and the packaged service under a real cron."""

import contextlib
import pwd
import re
from pathlib import Path

import pytest
from guest import docker_with, file, holds_every_wall
from harness import BUSYBOX, EXECUTOR, Engine, Sandpool, background, listens, records, refused, succeeded, wait_for
from proxy import Proxy, editing_sandboxes
from test_guest import DEFAULT_LIMITS, LIMITS, holds_out_of_memory, warm_client
from test_rootless import as_root, new_user
from test_walls import host

MAKES_A_CGROUP = "mkdir /sys/fs/cgroup/mine 2>&1 && echo made"


@pytest.mark.parametrize(("engine", "quota"), [("docker", 13000), ("podman", 12500)])
def test_a_share_of_a_cpu_that_is_no_whole_percent(request, tmp_path, engine, quota):
    command = Sandpool(request.getfixturevalue(engine), tmp_path)
    command.configure(limits={"cpus": 0.125})
    assert succeeded(command.sh("cat /sys/fs/cgroup/cpu.max")) == f"{quota} 100000\n"


def test_userns_remap_leaves_the_code_no_cgroup_of_its_own(tmp_path):
    with docker_with({"userns-remap": "default"}) as engine:
        assert engine.unwalled(MAKES_A_CGROUP, "--user=65534") == "made\n"
        command = Sandpool(engine, tmp_path)
        assert succeeded(command.sh(LIMITS)) == DEFAULT_LIMITS
        mounts = succeeded(command.sh("cat /proc/self/mounts"))
        assert re.findall(r" /sys/fs/cgroup cgroup2 (..)", mounts)[-1] == "ro"
        # Nothing that Docker makes read-only by itself is lost.
        assert set(re.findall(r" /proc/\S+ proc ro", engine.unwalled("cat /proc/self/mounts"))) == set(
            re.findall(r" /proc/\S+ proc ro", mounts)
        )
        holds_every_wall(command, "--image", BUSYBOX)

        with contextlib.closing(Proxy(engine.socket, on_request=editing_sandboxes(host(ReadonlyPaths=None)))) as proxy:
            command.env["DOCKER_HOST"] = proxy.address
            refused(command.sh("echo ran"), "/sys/fs/cgroup (cgroup2) is writable")


def test_userns_remap_where_the_cgroup_stays_roots(tmp_path):
    with docker_with({"userns-remap": "default", "exec-opts": ["native.cgroupdriver=cgroupfs"]}) as engine:
        assert "Permission denied" in engine.unwalled(MAKES_A_CGROUP, "--user=65534")
        assert succeeded(Sandpool(engine, tmp_path).sh(LIMITS)) == DEFAULT_LIMITS


class UsersDocker(Engine):
    def cli(self, *args, **options):
        return super().cli(f"--host=unix://{self.socket}", *args, **options)


def test_rootless_docker_is_found_and_has_every_wall():
    with new_user() as user:
        engine = UsersDocker("docker", f"/run/user/{user.engine.uid}/docker.sock")
        env = user.engine.env | {"PATH": "/usr/bin:/usr/sbin"}
        with background(["/usr/share/docker.io/contrib/dockerd-rootless.sh"], env=env, **user.engine.options):
            wait_for(lambda: listens(engine.socket), "rootless Docker")
            engine.import_busybox(BUSYBOX)
            user.configure(engine={"pull": "never"})
            assert engine.socket in holds_every_wall(user, "--image", BUSYBOX)["engine"]
            user.configure(engine={"pull": "never"}, limits={"memory": "64m"})
            holds_out_of_memory(user, "--image", BUSYBOX)
            assert engine.own_containers() == []


def test_cron_rotates_the_system_service(docker):
    """With the packaged job, turned on as its comment says, and due every minute in place of every night."""
    docker.cli("tag", BUSYBOX, EXECUTOR)
    as_root("usermod", "-aG", "docker", "sandpool")
    as_root("systemctl", "start", "sandpool.service", "cron.service")
    state = Path(pwd.getpwnam("sandpool").pw_dir)
    jobs, turned_on = re.subn(r"(?m)^#0 3 ", "* * ", Path("/etc/cron.d/sandpool").read_text())
    assert turned_on == 1
    try:
        with warm_client(state / "sandpool.sock") as client:
            first = set(client.sandboxes())
            with file("/etc/cron.d/sandpool-often", jobs):
                wait_for(lambda: first.isdisjoint(client.sandboxes()), "cron to rotate the sandboxes")
            assert succeeded(client.run("echo ran", "sh")) == "ran\n"
    finally:
        as_root("systemctl", "stop", "cron.service", "sandpool.service")
    rotations = records(state / "audit.jsonl", event="rotation", profile="default", reason="request")
    assert {each["status"] for each in rotations} == {"ok"}
