"""A daemon that runs out of something says which thing, with a 429 or a 503, and logs it."""

import collections
import contextlib
import json
import resource
import socket
import subprocess
import tempfile
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from daemon import Daemon
from harness import BUILD, BUSYBOX, PATIENCE, succeeded


@pytest.fixture
def daemon(docker):
    with tempfile.TemporaryDirectory() as folder:
        made = Daemon(docker.socket, folder)
        made.configure(image=BUSYBOX, pool={"min": 1, "max": 2})
        yield made
    assert docker.own_containers() == []


def descriptors(count):
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (count, count))


@contextlib.contextmanager
def cgroup(controller, v1_file, v2_file, limit):
    """Gives what a new process calls to enter it."""
    is_v1 = Path("/sys/fs/cgroup", controller).is_dir()
    folder = Path("/sys/fs/cgroup", controller if is_v1 else "", f"sandpool-test-{uuid.uuid4().hex}")
    folder.mkdir()
    try:
        (folder / (v1_file if is_v1 else v2_file)).write_text(str(limit))
        yield lambda: (folder / "cgroup.procs").write_text("0")
    finally:
        folder.rmdir()


def flood(daemon, count, **headers):
    """The answers to runs that are all sent at one moment."""
    together = threading.Barrier(count)
    body = {"blocks": [{"language": "sh", "code": "sleep 0.1; echo ran"}]}

    def send(_):
        together.wait()
        with contextlib.closing(daemon.client()) as client:
            return client.call("POST", "/v1/run", body, **headers)

    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(send, range(count)))


def holds_that_each_ran_or_was_told(daemon, answers, limit):
    assert set(collections.Counter(answer.status for answer in answers)) == {200, 429}
    for answer in answers:
        assert b"ran" in answer.body if answer.status == 200 else answer.headers["Retry-After"] == "1"
    assert any(limit in answer.json()["detail"] for answer in answers if answer.status == 429)
    assert sum("turning requests away" in line and limit in line for line in daemon.log().splitlines()) >= 1
    assert succeeded(daemon.client().run("echo ran", "sh")) == "ran\n"


@pytest.mark.parametrize("accept", ["application/json", "text/event-stream"])
def test_400_runs_at_once_on_1024_descriptors(daemon, accept):
    with daemon.running(preexec_fn=descriptors(1024)):
        holds_that_each_ran_or_was_told(daemon, flood(daemon, 400, Accept=accept), "ulimit -n")
        assert "taking 62 requests at a time" in daemon.log()


def test_more_runs_than_the_cgroup_has_tasks(daemon):
    with cgroup("pids", "pids.max", "pids.max", 100) as enter, daemon.running(preexec_fn=enter):
        holds_that_each_ran_or_was_told(daemon, flood(daemon, 200, Accept="text/event-stream"), "TasksMax")


def test_sandboxes_are_limited_to_what_the_descriptors_allow(daemon):
    daemon.configure(server={"max_sandboxes": 500}, image=BUSYBOX, pool={"min": 0})
    with daemon.running(preexec_fn=descriptors(1024)):
        assert "server.max_sandboxes is lowered to 32, which is all that the limit on open files" in daemon.log()


def test_a_limit_too_low_to_serve_with_stops_the_start(daemon):
    argv = [daemon.binary, "serve", "--config", daemon.config]
    done = subprocess.run(argv, env=daemon.env, preexec_fn=descriptors(100), capture_output=True, timeout=PATIENCE)
    assert (done.returncode, b"(ulimit -n) is 100, which is too low" in done.stderr) == (125, True)


def test_descriptors_that_run_out_after_the_start(daemon):
    """At each point of a run in turn."""
    with daemon.running():
        client, pid = daemon.client(), daemon.process.pid
        daemon.wait_until_warm(1)
        assert succeeded(client.run("echo ran", "sh")) == "ran\n"
        before = resource.prlimit(pid, resource.RLIMIT_NOFILE)
        refusals = 0
        for limit in range(3, 200):
            resource.prlimit(pid, resource.RLIMIT_NOFILE, (limit, before[1]))
            answer = client.try_run("echo ran", "sh")
            resource.prlimit(pid, resource.RLIMIT_NOFILE, before)
            if answer.status == 200:
                break
            assert (answer.status, "out of descriptors" in answer.json()["detail"]) == (503, True), answer.body
            refusals += 1
        assert (refusals > 0, succeeded(answer.json())) == (True, "ran\n")
        assert "turning requests away" in daemon.log()


@pytest.mark.parametrize("sent", [b"", b"GET /healthz HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n"])
def test_connections_that_only_sit_there_give_way(daemon, sent):
    with daemon.running(preexec_fn=descriptors(256)), contextlib.ExitStack() as stack:
        for _ in range(50):
            idle = stack.enter_context(socket.socket(socket.AF_UNIX))
            idle.connect(str(daemon.socket))
            idle.sendall(sent)
        assert succeeded(daemon.client().run("echo ran", "sh")) == "ran\n"


def test_bodies_take_no_more_than_their_share_of_memory(daemon):
    """The sanitizers' own memory would not fit."""
    daemon.binary = BUILD / "sandpool"
    body = json.dumps({"markdown": "a" * (12 << 20)}).encode()
    limit = cgroup("memory", "memory.limit_in_bytes", "memory.max", 120 << 20)
    with limit as enter, daemon.running(preexec_fn=enter), contextlib.closing(daemon.client()) as first:
        first.putrequest("POST", "/v1/check")
        first.putheader("Content-Length", len(body))
        first.endheaders(body[:-1])
        answer = daemon.client().call("POST", "/v1/check", body)
        assert (answer.status, "the 20 MiB that the daemon's memory allows" in answer.json()["detail"]) == (429, True)
        assert daemon.client().call("POST", "/v1/check", {"markdown": "small"}).status == 200
        assert daemon.client().call("GET", "/healthz", body).status == 200
        first.send(body[-1:])
        assert first.getresponse().status == 200
