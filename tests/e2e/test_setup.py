"""The set-up scripts and CI, before a Docker that has deadlocked: it answers `version`, and never `info`."""

import contextlib
import os
import shutil
import subprocess
import threading

import pytest
from harness import PATIENCE, ROOT
from proxy import Proxy, reply


@pytest.fixture
def deadlocked(docker):
    over = threading.Event()

    def hold_info(request):
        if request.path.endswith("/info"):
            over.wait()
        # The client would send its next request on the ping's connection, where the proxy does not look.
        return reply(200, Connection="close", Api_Version="1.41") if request.path == "/_ping" else None

    with contextlib.closing(Proxy(docker.socket, hold_info)) as proxy:
        yield proxy.address
        over.set()


def shell(script, **env):
    options = {"cwd": ROOT, "env": os.environ | env, "timeout": PATIENCE, "capture_output": True, "text": True}
    return subprocess.run(["bash", "-euc", script], **options)


@pytest.mark.parametrize(
    "command", ["scripts/setup demo", "scripts/setup test", "scripts/demo", "images/make-executor"]
)
def test_a_script_gives_up_on_a_deadlocked_docker(deadlocked, command):
    done = shell(command, DOCKER_HOST=deadlocked, SANDPOOL_ENGINE_PATIENCE="1")
    assert done.returncode == 1
    assert "'docker info' got no answer in 1 s; restart that engine" in done.stderr


def test_a_docker_that_answers_is_usable(docker):
    assert shell(". scripts/common.sh; usable_engine", DOCKER_HOST=f"unix://{docker.socket}").stdout == "docker\n"


def test_ci_turns_to_its_own_docker_when_the_hosts_is_deadlocked(deadlocked, tmp_path):
    """Only the choice is tested, so no second Docker is started."""
    (tmp_path / "docker").write_text(f'#!/bin/sh\nexec {shutil.which("docker")} --host {deadlocked} "$@"\n')
    (tmp_path / "docker").chmod(0o755)
    (tmp_path / "dockerd").symlink_to(shutil.which("false"))
    script = """
        . scripts/common.sh; . .ci/overlay-docker.sh
        need_packages() { :; }
        start_overlay_docker() { overlay_folder=/own; }
        use_overlay_docker; echo "$DOCKER_HOST"
    """
    done = shell(script, PATH=f"{tmp_path}:{os.environ['PATH']}", DOCKER_HOST="", SANDPOOL_ENGINE_PATIENCE="1")
    assert done.stdout == "unix:///own/docker.sock\n"
    assert "this host's Docker does not answer" in done.stderr
