"""The set-up scripts and CI, when something hangs."""

import contextlib
import os
import shutil
import signal
import subprocess
import threading

import pytest
from harness import PATIENCE, ROOT
from proxy import Proxy, reply


@pytest.fixture
def deadlocked(docker):
    """A Docker that answers `version`, and never `info`."""
    over = threading.Event()

    def hold_info(request):
        if request.path.endswith("/info"):
            over.wait()
        # The client would send its next request on the ping's connection, where the proxy does not look.
        return reply(200, Connection="close", Api_Version="1.41") if request.path == "/_ping" else None

    with contextlib.closing(Proxy(docker.socket, hold_info)) as proxy:
        assert shell("docker version", DOCKER_HOST=proxy.address).returncode == 0
        yield proxy.address
        over.set()


def shell(script, **env):
    options = {"cwd": ROOT, "env": os.environ | env, "timeout": PATIENCE, "capture_output": True, "text": True}
    return subprocess.run(["bash", "-euc", script], **options)


@pytest.mark.parametrize(
    "command",
    [
        "scripts/setup demo",
        "scripts/setup test",
        "scripts/demo",
        "images/make-executor",
        "images/make-executor docker",
        "images/make-base docker",
        "images/make-polyglot docker",
        "images/make-daemon unbuilt docker",
        "images/make-lambda unbuilt docker",
    ],
)
def test_a_script_gives_up_on_a_deadlocked_docker(deadlocked, command):
    done = shell(command, DOCKER_HOST=deadlocked, SANDPOOL_ENGINE_PATIENCE="1")
    assert done.returncode == 1
    assert deadlocked in done.stderr
    assert "'docker info' got no answer in 1 s; restart that engine" in done.stderr.splitlines()[-1]


def test_a_docker_that_answers_is_usable(docker):
    done = shell('. scripts/common.sh; need_engine; echo "$engine"', DOCKER_HOST=f"unix://{docker.socket}")
    assert done.stdout == "docker\n"


def test_a_named_engine_that_is_down_is_not_replaced_by_the_other(tmp_path):
    done = shell(". scripts/common.sh; need_engine docker", DOCKER_HOST=f"unix://{tmp_path}/none")
    assert (done.returncode, "cannot reach docker" in done.stderr) == (1, True)


@pytest.mark.parametrize("variable", ["SANDPOOL_ENGINE_PATIENCE", "SANDPOOL_CI_DEADLINE"])
@pytest.mark.parametrize("value", ["soon", "0", "--help"])
def test_a_limit_that_is_no_number_of_seconds_is_refused(docker, variable, value):
    done = shell(".ci/supervise echo ran", CI="true", DOCKER_HOST=f"unix://{docker.socket}", **{variable: value})
    assert (done.returncode, done.stdout) == (1, "")
    assert f"{variable} must be a whole number of seconds above 0, and not '{value}'" in done.stderr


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


@contextlib.contextmanager
def supervised(docker, steps, **env):
    command = [".ci/supervise", "bash", "-c", f'echo beside >"$SIDE_LOGS/log"; {steps}']
    env = os.environ | {"DOCKER_HOST": f"unix://{docker.socket}"} | env
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
    with subprocess.Popen(command, cwd=ROOT, env=env, **options) as process:
        yield process


# The child says that it has started, so no signal can come before it exists.
HANGING = f"trap 'sleep 0.2; echo report; exit 2' INT TERM; sh -c 'echo started; exec sleep {2 * PATIENCE}'"


@pytest.mark.parametrize("ci", ["true", ""])
@pytest.mark.parametrize("status", [0, 3])
def test_ci_ends_as_its_steps_did_and_prints_their_logs(docker, ci, status):
    with supervised(docker, f"exit {status}", CI=ci) as process:
        assert (process.communicate(timeout=PATIENCE)[0], process.returncode) == ("beside\n", status)


def test_ci_interrupts_its_steps_at_the_deadline(docker):
    with supervised(docker, HANGING, CI="true", SANDPOOL_CI_DEADLINE="3") as process:
        said = process.communicate(timeout=PATIENCE)[0]
        assert "report\nbeside\nsandpool: the steps were interrupted at their deadline of 3 s" in said
        assert process.returncode == 124


def test_ci_ends_what_its_steps_left_running(docker):
    """A background job ignores SIGINT, and this one would keep the output open."""
    with supervised(docker, f"sleep {2 * PATIENCE} & exit 3", CI="true") as process:
        assert (process.communicate(timeout=PATIENCE)[0], process.returncode) == ("beside\n", 3)


@pytest.mark.parametrize("ci", ["true", ""])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_ci_waits_for_the_report_of_its_steps(docker, ci, number):
    with supervised(docker, HANGING, CI=ci) as process:
        assert process.stdout.readline() == "started\n"
        os.killpg(process.pid, number)
        assert process.communicate(timeout=PATIENCE)[0].endswith("report\nbeside\n")
        assert process.returncode != 0
