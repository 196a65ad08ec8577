"""The daemon on libmicrohttpd 1, which Debian 13 and Ubuntu 24.04 have in place of Debian 12's 0.9."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from daemon import Daemon
from harness import BUILD, succeeded
from streams import Workspace, use_workspace

LIBRARIES = (BUILD / "tools/microhttpd/lib").resolve()


@pytest.fixture(scope="module")
def daemon(docker, tmp_path_factory):
    own = Daemon(docker.socket, tmp_path_factory.mktemp("d"))
    own.env["LD_LIBRARY_PATH"] = str(LIBRARIES)
    own.configure(pool={"min": 1, "max": 2}, python={"preload": []})
    with own.running():
        assert f"{LIBRARIES}/libmicrohttpd.so" in Path(f"/proc/{own.process.pid}/maps").read_text()
        yield own


def test_connections_that_arrive_together_each_get_their_own_answer(daemon):
    def echo(number):
        with contextlib.closing(daemon.client()) as client:
            return succeeded(client.run(f"echo {number}", "sh"))

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(echo, range(24))) == [f"{number}\n" for number in range(24)]


def test_streams_and_upgraded_connections_work(daemon):
    with Workspace(daemon) as own:
        use_workspace(own, b"word")
