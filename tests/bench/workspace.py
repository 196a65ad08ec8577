"""Measures a session's processes, terminals, files and ports beside the engine's own exec and attach."""

import contextlib
import os
import resource
import statistics
import struct
import tempfile
import time

import docker
from cold import IMAGE
from daemon import serving
from streams import CLOSE, DATA, END, Events, Workspace
from warm import ENGINE, MIB, SANDPOOL, judge, kib, measure, p50, raw_attach_seconds

STREAMS = 2000
# As the raw stream's script: it takes all that comes, and then sends as much.
SINK_AND_SOURCE = """python3 -c '
import socket
with socket.create_server(("127.0.0.1", 8000)) as server:
    print("ready", flush=True)
    while client := server.accept()[0]:
        size = sum(map(len, iter(lambda: client.recv(1 << 16), b"")))
        for _ in range(size >> 16):
            client.sendall(bytes(1 << 16))
        client.close()'"""


@contextlib.contextmanager
def raw_terminal():
    """A container that runs cat on a terminal, and its attach stream."""
    options = {"stdin_open": True, "tty": True, "network_mode": "none", "log_config": {"type": "none"}}
    container = docker.from_env().containers.create(IMAGE, ["cat"], **options)
    try:
        stream = container.attach_socket(params={"stdin": 1, "stdout": 1, "stream": 1})
        container.start()
        yield container, stream._sock
    finally:
        container.remove(force=True)


def start_true(own):
    return Events(own.client, "POST", f"{own.route}/processes", {"argv": ["true"]}).rest()[2]["exit_code"]


def measure_processes(own):
    terminal = own.duplex("/processes", {"argv": ["cat"], "terminal": {"rows": 24, "columns": 80}})
    terminal.receive()
    with raw_terminal() as (container, raw):
        measure(
            "start true",
            {
                "sandpool": (lambda: start_true(own), 0, 30),
                "docker exec": (lambda: container.exec_run(["true"]).exit_code, 0, 3),
            },
        )
        measure(
            "a keystroke",
            {
                "sandpool": (lambda: terminal.send(DATA, b"x") or terminal.until(b"x"), b"x", 100),
                "raw attach": (lambda: raw.sendall(b"x") or raw.recv(1), b"x", 100),
            },
        )


def measure_reads(idle, flooded):
    flooded.events("/processes", {"argv": ["yes"]}).until(b"y")
    contenders = {}
    for who, own in {"idle": idle, "beside a stalled flood": flooded}.items():
        own.file("PUT", "files", "small", b"small")
        contenders[who] = (lambda own=own: own.file("GET", "files", "small").body, b"small", 100)
    measure("a small file", contenders)


def forwarded_seconds(own, data):
    """As for the raw stream, the client's bytes are ready before the clock starts."""
    frames = b"".join(
        struct.pack(">BI", DATA, 1 << 16) + data[at : at + (1 << 16)] for at in range(0, len(data), 1 << 16)
    )
    with contextlib.closing(own.duplex("/ports/8000")) as tunnel:
        start, received = time.perf_counter(), 0
        tunnel.socket.sendall(frames)
        tunnel.send(END)
        while (frame := tunnel.receive())[0] != CLOSE:
            received += len(frame[1]) * (frame[0] == DATA)
        assert received == len(data)
        return time.perf_counter() - start


def measure_port(own):
    own.events("/processes", {"command": SINK_AND_SOURCE}).until(b"ready")
    data = os.urandom(64 * MIB)
    pairs = [(forwarded_seconds(own, data), raw_attach_seconds(data)) for _ in range(3)]
    ours, raw = (128 / statistics.median(seconds) for seconds in zip(*pairs, strict=True))
    print(f"64 MiB through a port, then back: {ours:.0f} MiB/s; the raw attach stream: {raw:.0f} MiB/s")
    return ours / raw


def measure_streams(daemon, own):
    """Followers of one process, each of which must get its next line."""
    process = own.start("cat", stdin=True)
    followers = [own.events(f"{process}/output") for _ in range(STREAMS)]
    own.call("POST", f"{process}/input", b"heard\n")
    assert {each.until(b"\n") for each in followers} == {b"heard\n"}
    warden = docker.from_env().containers.get(own.call("GET", "").json()["sandbox"]).attrs["State"]["Pid"]
    judge(f"{STREAMS} streams: the daemon, MiB", kib(daemon.process.pid, "status", "VmRSS") / 1024, most=64)
    judge(f"{STREAMS} streams: the daemon's threads", kib(daemon.process.pid, "status", "Threads"), most=32)
    judge(f"{STREAMS} streams: the warden, MiB", kib(warden, "status", "VmRSS") / 1024, most=2)


def main():
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with serving(ENGINE, SANDPOOL) as daemon, Workspace(daemon) as own, Workspace(daemon) as other:
        daemon.wait_until_warm(1)
        measure_processes(own)
        measure_reads(own, other)
        port_ratio = measure_port(own)
        measure_streams(daemon, own)
    exec_ratio = p50("start true", "docker exec") / p50("start true", "sandpool")
    judge("start true, times faster than docker exec", exec_ratio, 25)
    judge(
        "a keystroke, times the raw stream's", p50("a keystroke", "sandpool") / p50("a keystroke", "raw attach"), most=2
    )
    read_ratio = p50("a small file", "beside a stalled flood") / p50("a small file", "idle")
    judge("a small file beside a stalled flood, times the idle figure", read_ratio, most=3)
    judge("a port, share of the raw stream's rate", port_ratio, 0.5)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as state:
        os.environ["SANDPOOL_STATE_DIR"] = state
        main()
