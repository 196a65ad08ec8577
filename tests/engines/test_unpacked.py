"""The project's cases, doctor and a build, on the Docker of with-docker."""

import os

import pytest
import test_cases
from cases import CASES
from daemon import serving
from harness import BUSYBOX, EXECUTOR, Engine, Sandpool, refused, succeeded
from packages import package_index
from test_doctor import WALLS, examine

assert "DOCKER_MODE" in os.environ, "run this with 'make test-engines'"

MODE = os.environ["DOCKER_MODE"]
# With no systemd to delegate them, a rootless engine has no cgroup limits. The guest tests one that has.
WAIVED = ["memory", "swap", "cpus", "pids"] if MODE == "rootless" else []
# These go on until a limit stops them, so without one they would exhaust the host.
UNBOUNDED = {"processes"} | {name for name, case in CASES.items() if case.status == "out_of_memory"}
POSSIBLE = {name: case for name, case in CASES.items() if not (WAIVED and name in UNBOUNDED)}
every_case = pytest.mark.parametrize("case", POSSIBLE.values(), ids=POSSIBLE)


@pytest.fixture(scope="module")
def engine():
    docker = Engine("docker", os.environ["DOCKER_HOST"].removeprefix("unix://"))
    docker.import_busybox(BUSYBOX)
    return docker


@pytest.fixture
def sandpool(engine, tmp_path):
    command = Sandpool(engine, tmp_path)
    command.configure(waive=WAIVED)
    yield command
    assert engine.own_containers() == []


@pytest.fixture(scope="module")
def client(engine):
    with serving(engine.socket, pool={"min": 1}, waive=WAIVED) as daemon:
        yield daemon.client()


def test_the_engine_maps_users_as_its_mode_says(sandpool):
    """The last line gives where the range that holds the sandbox's user begins, inside and on the host."""
    inside, outside, _ = succeeded(sandpool.sh("tail -n 1 /proc/self/uid_map")).split()
    assert (inside, outside == "0") == {"plain": ("0", True), "userns-remap": ("0", False), "rootless": ("1", False)}[
        MODE
    ]


def test_doctor_finds_every_wall_that_the_engine_can_give(sandpool):
    results = {each["check"]: each["result"] for each in examine(sandpool, "--profile", "default")[0]}
    lacking = {wall: results[wall] for wall in WALLS if results[wall] != "ok"}
    assert lacking == dict.fromkeys(["memory", "cpu", "pids"] if WAIVED else [], "waived")
    if WAIVED:
        sandpool.configure()
        refused(sandpool.sh("echo ran"), "wall is missing, so nothing ran", "waive")


def test_a_build_reaches_an_index_on_the_hosts_network(sandpool):
    with package_index(sandpool.folder / "index", os.environ["HOST_ADDRESS"]) as index:
        sandpool.env["PIP_INDEX_URL"] = f"http://{index}/simple"
        base = f"FROM {EXECUTOR}\nENV PIP_TRUSTED_HOST={index}"
        sandpool.engine.cli("build", "--network=none", "--tag=trusting", "-", stdin=base.encode())
        done = sandpool.raw("image", "build", "--from", "trusting", "--tag", "extras", "--pip", "tiny")
    assert done.returncode == 0, done.stderr.decode()
    assert succeeded(sandpool.bash("tiny", "--image", "extras")) == "tiny program\n"


@every_case
def test_cold(sandpool, case):
    test_cases.test_cold(sandpool, case)


@every_case
def test_warm(client, case):
    test_cases.test_warm(client, case)
