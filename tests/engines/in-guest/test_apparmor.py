"""AppArmor 4, as Debian 13 and Ubuntu 24.04 have it."""

import contextlib
from pathlib import Path

from guest import docker_with, file, holds_every_wall
from harness import BUSYBOX, PROGRAM, Engine, Sandpool, refused, succeeded
from proxy import Proxy, editing_sandboxes
from test_rootless import as_root
from test_walls import host

NO_NEW_PRIVILEGES = "--security-opt=no-new-privileges"
SIGNALS_A_CHILD = "sleep 5 & kill $! 2>&1 && echo sent"
LABEL_AND_PRIVILEGES = "cat /proc/self/attr/current; setuid-probe euid"
ALL_BUT_NAMESPACES = "capability, network, unix, signal, ptrace, mqueue, dbus, mount, umount, pivot_root,"


@contextlib.contextmanager
def loaded(path):
    as_root("apparmor_parser", "--replace", path)
    try:
        yield
    finally:
        as_root("apparmor_parser", "--remove", path)


@contextlib.contextmanager
def profile(name, rules):
    text = f"abi <abi/4.0>,\nprofile {name} flags=(attach_disconnected) {{ {ALL_BUT_NAMESPACES} {rules} }}\n"
    with file(f"/run/{name}.profile", text) as path, loaded(path):
        yield


def test_podman_with_crun_ends_blocks_under_its_one_profile(podman, tmp_path):
    assert "Permission denied" in podman.unwalled(SIGNALS_A_CHILD, NO_NEW_PRIVILEGES)
    command = Sandpool(podman, tmp_path)
    label, user = succeeded(command.sh(LABEL_AND_PRIVILEGES)).splitlines()
    assert (label.startswith("containers-default-"), label.endswith(" (enforce)"), user) == (True, True, "65534")
    assert command.sh("sleep 600 & sleep 600", flags=["--timeout", "1"])["status"] == "timeout"
    holds_every_wall(command, "--image", BUSYBOX)


def test_nothing_runs_where_the_profiles_stay_stacked(podman, tmp_path):
    command = Sandpool(podman, tmp_path)
    insist = editing_sandboxes(host(SecurityOpt=["no-new-privileges"]))
    with contextlib.closing(Proxy(podman.socket, on_request=insist)) as proxy:
        command.env["DOCKER_HOST"] = proxy.address
        refused(command.sh("echo ran"), "the timeout wall is missing", "//&crun", "use runc")


@contextlib.contextmanager
def confined_docker(settings):
    """Under a profile that allows what it needs, as Snap's is."""
    drop_in = "/run/systemd/system/{}.service.d/confined.conf"
    setting = "[Service]\nAppArmorProfile=confined-engine\n"
    try:
        with (
            profile("confined-engine", "userns, /{,**} rwlkmix, change_profile unsafe /** -> docker-default,"),
            file(drop_in.format("docker"), setting),
            file(drop_in.format("containerd"), setting),
        ):
            as_root("systemctl", "daemon-reload")
            with docker_with(settings) as engine:
                yield engine
    finally:
        as_root("systemctl", "daemon-reload")


def test_a_confined_docker_runs_code_with_no_new_privileges(tmp_path):
    with confined_docker({}) as engine:
        assert engine.unwalled("echo ran") == "ran\n"
        assert engine.unwalled("echo ran", NO_NEW_PRIVILEGES) == ""
        assert succeeded(Sandpool(engine, tmp_path).sh(LABEL_AND_PRIVILEGES)) == "docker-default (enforce)\n65534\n"


def test_a_confined_docker_that_itself_bars_new_privileges_is_told_the_cure(tmp_path):
    with confined_docker({"no-new-privileges": True}) as engine:
        refused(Sandpool(engine, tmp_path).sh("echo ran"), "operation not permitted", "Snap's Docker", "daemon.json")


class Restricted(Sandpool):
    """Ubuntu's limit is a patch that Debian's kernel lacks. A profile denies the same, and a file has its sysctl."""

    def argv(self, *args):
        kernel = self.folder / "kernel"
        shown = f'mount --bind {kernel} /proc/sys/kernel && exec "$@"'
        with_sysctl = ["unshare", "--mount", "sh", "-c", shown, "sh"] if kernel.exists() else []
        return [*with_sysctl, "aa-exec", "--profile=no-namespaces", "--", *super().argv(*args)]


def test_the_shipped_profile_gives_local_its_namespaces(tmp_path):
    command = Restricted(Engine("none", "/absent"), tmp_path)
    command.configure(engine={"backend": "local"})
    shipped = PROGRAM.parents[1] / "share/sandpool/apparmor/sandpool-bwrap"
    (tmp_path / "kernel").mkdir()
    for name in "overflowuid", "overflowgid", "cap_last_cap":
        (tmp_path / "kernel" / name).write_text(Path("/proc/sys/kernel", name).read_text())
    (tmp_path / "kernel/apparmor_restrict_unprivileged_userns").write_text("1\n")

    with profile("no-namespaces", "/{,**} rwlkm, /** pix,"):
        refused(command.run("echo ran", "--lang", "sh"), "bwrap: ", "Ubuntu", str(shipped.parent), shipped.name)
        # bubblewrap can mount no /proc of its own while a part of the host's is covered.
        (tmp_path / "kernel").rename(tmp_path / "unused")
        refused(command.run("echo ran", "--lang", "sh"), "bwrap: ", "an AppArmor profile")
        with loaded(shipped):
            assert succeeded(command.run("cat /proc/self/attr/current", "--lang", "sh")).startswith(shipped.name)
            holds_every_wall(command)
