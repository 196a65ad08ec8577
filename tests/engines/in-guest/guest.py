"""The guest's engines, and ways to set them up as people have them. It changes the host, so it runs only there."""

import contextlib
import json
import socket
from pathlib import Path

from harness import BUSYBOX, Engine
from test_doctor import WALLS
from test_rootless import as_root

assert Path("/job/command").exists() and socket.gethostname() == "guest", "run this with 'make test-engines'"  # noqa: PT018

DOCKER = Engine("docker", "/var/run/docker.sock")


@contextlib.contextmanager
def file(path, text):
    """A file that is there only meanwhile."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    try:
        yield path
    finally:
        Path(path).unlink()


@contextlib.contextmanager
def docker_with(settings):
    """Docker, started with this daemon.json. Its socket starts it again for whoever comes next."""
    as_root("systemctl", "stop", "docker.service", "containerd.service")
    # Or systemd would count these starts as those of a service that keeps failing.
    as_root("systemctl", "reset-failed")
    try:
        with file("/etc/docker/daemon.json", json.dumps(settings)):
            DOCKER.import_busybox(BUSYBOX)
            yield DOCKER
            assert DOCKER.own_containers() == []
    finally:
        as_root("systemctl", "stop", "docker.service", "containerd.service")


def holds_every_wall(command, *flags):
    """Holds that doctor finds everything in order, and gives each check's detail."""
    checks = json.loads(command.raw("doctor", "--json", "--profile", "default", *flags).stdout)["checks"]
    assert [each for each in checks if each["result"] != "ok"] == []
    details = {each["check"]: each["detail"] for each in checks}
    assert details.keys() >= set(WALLS)
    return details
