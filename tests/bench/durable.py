"""Measures waking, forking and parking, many durable sessions on few sandboxes, and the memory of idle ones.

Arguments pick some of the parts: waking, crowd and idle.
"""

import contextlib
import pickle
import random
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import docker
from cold import IMAGE
from daemon import Daemon, serving
from harness import records, succeeded, wait_for
from warm import ENGINE, MIB, SANDPOOL, judge, kib

ROUNDS = 15
CROWD, CLIENTS, IDLE = 10000, 16, 200
SMALL_FILES = "for n in range(100): open(f'f{n}.txt', 'w').write(f'line {n}\\n' * 100)"
FRAMES = {
    "numbers": "pd.DataFrame(np.random.default_rng(1).random((655360, 10)))",
    "numbers and text": (
        "pd.DataFrame({'x': np.random.default_rng(1).random(1700000), 'id': np.arange(1700000), "
        "'name': pd.Series([f'user{n}' for n in range(1700000)], dtype=object)})"
    ),
}


def milliseconds(action):
    began = time.perf_counter()
    action()
    return (time.perf_counter() - began) * 1000


def settle(client, idle):
    wait_for(
        lambda: len(client.sandboxes("idle")) >= idle and not client.sandboxes("starting", "retiring"), "the pool", 600
    )
    time.sleep(0.1)


def start_container():
    walls = ["--network=none", "--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--user=65534"]
    subprocess.run(["docker", "run", "--rm", *walls, "--memory=512m", "--pids-limit=64", IMAGE, "true"], check=True)


def wake(client, session, code="print(2**10)"):
    client.act(session, "park")
    settle(client, 8)
    return milliseconds(lambda: succeeded(client.run(code, session=session)))


def fork(client, session):
    made = []
    settle(client, 8)
    spent = milliseconds(lambda: made.extend(client.act(session, "fork", count=8)["ids"]))
    for each in made:
        client.end(each)
    return spent


def medians(rounds, *actions):
    """They take turns, and each gives its own time."""
    return map(statistics.median, zip(*([action() for action in actions] for _ in range(rounds)), strict=True))


def measure_frame(client, name, allowance):
    space = {}
    code = f"import numpy as np, pandas as pd; frame = {FRAMES[name]}"
    exec(code, space)
    pickled = pickle.dumps(space.pop("frame"), 5)
    session = client.open(durable=True, stateful=True)
    succeeded(client.run(code, session=session))
    ours, host = medians(
        7, lambda: wake(client, session, "len(frame)"), lambda: milliseconds(lambda: pickle.loads(pickled))
    )
    client.end(session)
    print(
        f"a frame of {name}, {len(pickled) / MIB:.0f} MiB: a wake {ours:.0f} ms; unpickling on the host {host:.0f} ms"
    )
    judge(f"a frame of {name}, share of twice that and the allowance", ours / (2 * host + allowance), most=1)


def waking():
    with serving(ENGINE, SANDPOOL, pool={"min": 11}) as daemon, contextlib.closing(daemon.client()) as client:
        durable, plain = client.open(durable=True), client.open()
        for each in (durable, plain):
            succeeded(client.run(SMALL_FILES, session=each))
        woken, container, forked = medians(
            ROUNDS, lambda: wake(client, durable), lambda: milliseconds(start_container), lambda: fork(client, durable)
        )
        print(f"100 files: a wake and a block {woken:.1f} ms; 8 forks {forked:.1f} ms; a container {container:.0f} ms")
        judge("a wake, share of a container's start", woken / container, most=0.25)
        judge("8 forks, times one wake", forked / woken, most=3)
        runs = [
            lambda each=each: milliseconds(lambda: client.run("print(2**10)", session=each))
            for each in (durable, plain)
        ]
        in_durable, in_plain = medians(1000, *runs)
        print(f"a run: {in_durable:.2f} ms in a durable session, {in_plain:.2f} ms in a plain one")
        judge("a run in a durable session, times a plain one's", in_durable / in_plain, most=1.1)
        client.act(durable, "checkpoint")
        assert client.act(durable, "checkpoint") == {"written": False}
        for name in FRAMES:
            measure_frame(client, name, container / 4)


def start_ms(daemon):
    began = time.perf_counter()
    with daemon.running():
        assert daemon.client().call("GET", "/healthz").status == 200
        return (time.perf_counter() - began) * 1000


def crowd():
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(ENGINE, folder, SANDPOOL)
        daemon.configure(session={"durable": True}, pool={"min": 0})
        with_none = min(start_ms(daemon) for _ in range(3))

        def work(number):
            """Each client has sessions of its own, so that it knows every answer."""
            client, chance = daemon.client(), random.Random(number)
            visits = {client.open(): 0 for _ in range(CROWD // CLIENTS)}
            for session in [
                *chance.sample(list(visits), len(visits)),
                *chance.choices(list(visits), k=len(visits) // 2),
            ]:
                visits[session] += 1
                code = f"open('log', 'a').write('{session}'); print(open('log').read())"
                assert succeeded(client.run(code, session=session)) == session * visits[session] + "\n"
            return sum(visits.values())

        with daemon.running(), ThreadPoolExecutor(CLIENTS) as clients:
            began = time.monotonic()
            visits = sum(clients.map(work, range(CLIENTS)))
            seconds, peak = time.monotonic() - began, kib(daemon.process.pid, "status", "VmHWM") / 1024
        wakes = len(records(daemon.audit_log, action="wake", error=None))
        print(f"{CROWD} sessions opened, and {visits} visits with {wakes} wakes, in {seconds:.0f} s: all right, no 429")
        judge(f"{CROWD} sessions: the daemon's peak, MiB", peak, most=64)
        judge(f"{CROWD} sessions: its start, ms slower", min(start_ms(daemon) for _ in range(3)) - with_none, most=1000)


def idle():
    """With the defaults, but for the size of the pool."""
    settings = {"server": {"max_sandboxes": IDLE + 4}, "pool": {"min": 0, "max": IDLE + 4}}
    with serving(ENGINE, SANDPOOL, **settings) as daemon:

        def use(number):
            client = daemon.client()
            session = client.open(stateful=number >= IDLE - 4)
            succeeded(client.run("print(2**10)", session=session))
            return session

        with ThreadPoolExecutor(2) as clients:
            sessions = list(clients.map(use, range(IDLE)))
        client = daemon.client()
        wait_for(
            lambda: sum(each["fork_server"] == "plain" for each in client.status()["sandboxes"]) >= IDLE - 4, "a minute"
        )
        time.sleep(1)

        def mib(session):
            container = docker.from_env().containers.get(client.info(session)["sandbox"])
            usage = container.stats(stream=False, one_shot=True)["memory_stats"]["stats"]
            return sum(usage.get(key, 0) for key in ("rss", "anon", "shmem")) / MIB

        sizes = list(map(mib, sessions))
        assert {succeeded(client.run("print(1)", session=each)) for each in sessions} == {"1\n"}
        judge(f"{IDLE} idle sessions: the largest plain one, MiB", max(sizes[:-4]), most=15)
        print(f"the largest stateful one, whose cell has IPython and the libraries loaded: {max(sizes[-4:]):.0f} MiB")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("waking", "crowd", "idle"):
        globals()[part]()
