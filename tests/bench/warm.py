"""Measures the daemon, through HTTP and with its defaults, beside its peers on one engine and image."""

import asyncio
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import docker
import matplotlib.pyplot as plt
from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock
from autogen_ext.code_executors.docker import DockerCommandLineCodeExecutor
from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor
from cold import DOCKER, IMAGE, milliseconds
from daemon import serving
from harness import BUILD
from llm_sandbox import SandboxSession

from sandpool.autogen import SandpoolCodeExecutor

ENGINE = os.environ.get("DOCKER_HOST", "/var/run/docker.sock").removeprefix("unix://")
SANDPOOL = BUILD / "sandpool"
MIB = 1 << 20
TURNS = 10
WORK = {
    "print(2**10)": ("python", "print(2**10)", "1024\n"),
    "pandas sum": ("python", "import pandas as pd\nprint(pd.DataFrame({'a': range(1000)})['a'].sum())", "499500\n"),
    "echo hi": ("bash", "echo hi", "hi\n"),
}
times = {}


def measure(work, contenders):
    """Each has an action, its right output, and its runs in a turn. They take turns, since a machine's speed drifts."""
    for _ in range(TURNS):
        for who, (action, expected, runs) in contenders.items():
            for run in range(runs + 1):
                start = time.perf_counter()
                output = action()
                if run > 0:
                    times.setdefault((work, who), []).append((time.perf_counter() - start) * 1000)
                assert output == expected, output
    for who in contenders:
        samples = sorted(times[work, who])
        p99 = samples[int(len(samples) * 0.99)]
        print(f"{work:14} {who:24} p50 {p50(work, who):8.2f} ms   p99 {p99:8.2f} ms   n={len(samples)}")


def p50(work, who):
    return statistics.median(times[work, who])


def judge(what, figure, least=None, most=None):
    met = figure >= least if least else figure <= most
    print(
        f"{'met   ' if met else 'MISSED'} {what}: {figure:.2f} ({f'at least {least}' if least else f'at most {most}'})"
    )


@contextlib.contextmanager
def autogen(executor):
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        loop.run_until_complete(executor.start())
        try:
            yield (
                lambda code, language: (
                    loop.run_until_complete(
                        executor.execute_code_blocks([CodeBlock(code, language)], CancellationToken())
                    ).output
                )
            )
        finally:
            loop.run_until_complete(executor.stop())


def measure_blocks(daemon):
    client = daemon.client()
    empty, full, stateful = client.open(), client.open(), client.open(stateful=True)
    client.run("seq 2000 | xargs touch", "bash", full)
    daemon.wait_until_warm(1)

    def ours(session):
        return lambda code, language: client.run(code, language, session)["output"]

    with (
        tempfile.TemporaryDirectory() as folder,
        autogen(DockerCommandLineCodeExecutor(IMAGE, work_dir=folder, stop_container=False)) as in_docker,
        tempfile.TemporaryDirectory() as own_folder,
        autogen(SandpoolCodeExecutor(work_dir=own_folder)) as adapter,
        autogen(LocalCommandLineCodeExecutor(work_dir=folder)) as local,
        SandboxSession(image=IMAGE, keep_template=True, skip_environment_setup=True, workdir="/tmp") as other,
    ):
        os.chmod(folder, 0o777)
        # With their runs in a turn, for each kind of work.
        contenders = {
            "sandpool": (ours(empty), [50, 10, 50]),
            "AutoGen, Docker": (in_docker, [3, 1, 3]),
            "sandpool, AutoGen adapter": (adapter, [30, 10, 0]),
            "sandpool, 2,000 files": (ours(full), [30, 0, 0]),
            "sandpool, stateful": (ours(stateful), [30, 0, 0]),
            "sandpool, one-shot": (ours(None), [50, 0, 0]),
            "AutoGen, no sandbox": (local, [3, 0, 3]),
            "llm-sandbox": (lambda code, _: other.run(code).stdout, [1, 1, 0]),
            "a container for each run": (lambda *_: milliseconds(DOCKER) and "1024\n", [1, 0, 0]),
        }
        for index, (work, (language, code, expected)) in enumerate(WORK.items()):
            taking_part = {
                who: (partial(run, code, language), expected, runs[index])
                for who, (run, runs) in contenders.items()
                if runs[index]
            }
            measure(work, taking_part)
    measure("parsed first", {"sandpool": (partial(ours(empty), "print(eval('2**10'))", "python"), "1024\n", 30)})
    client.end(empty)
    client.end(full)
    client.end(stateful)


def start_and_stop(make):
    def once():
        start = time.perf_counter()
        with autogen(make()):
            pass
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(3))


def rate(make_action, each):
    def work(_):
        action = make_action()
        return [action() for _ in range(each)]

    start = time.perf_counter()
    with ThreadPoolExecutor(16) as threads:
        assert all(map(all, threads.map(work, range(16))))
    return 16 * each / (time.perf_counter() - start)


def raw_attach_seconds(data):
    """The same bytes into a container and as many out, with nothing of ours in between."""
    copy = f"dd bs=64k count={len(data) >> 16} iflag=fullblock status=none"
    script = f"echo; {copy} of=/dev/null; {copy} if=/dev/zero; sleep 9"
    options = {"stdin_open": True, "network_mode": "none", "log_config": {"type": "none"}}
    container = docker.from_env().containers.create(IMAGE, ["sh", "-c", script], **options)
    try:
        stream = container.attach_socket(params={"stdin": 1, "stdout": 1, "stream": 1})
        container.start()
        stream._sock.recv(9)
        start = time.perf_counter()
        stream._sock.sendall(data)
        left = len(data)
        while left > 0:
            left -= len(stream._sock.recv(MIB))
        return time.perf_counter() - start
    finally:
        container.remove(force=True)


def measure_files(client, session):
    data = os.urandom(64 * MIB)
    route = f"/v1/sessions/{session}/files/data"
    pairs = []
    for _ in range(3):
        start = time.perf_counter()
        assert client.call("PUT", route, data).status == 204
        back = client.call("GET", route).body
        pairs.append((time.perf_counter() - start, raw_attach_seconds(data)))
        assert back == data
        client.call("DELETE", route)
    ours, raw = (128 / statistics.median(seconds) for seconds in zip(*pairs, strict=True))
    print(f"64 MiB in, then out: {ours:.0f} MiB/s; the raw attach stream: {raw:.0f} MiB/s")
    return ours / raw


def measure_speed(daemon):
    client = daemon.client()
    session = client.open()
    file_ratio = measure_files(client, session)
    client.end(session)

    def one_shots():
        own = daemon.client()
        return lambda: own.run("print(2**10)")["output"] == "1024\n"

    ours = rate(one_shots, 250)
    print(f"16 clients: {ours:.0f} runs/s, on {len(client.sandboxes())} sandboxes in the end")
    return file_ratio, ours


def kib(pid, file, field):
    return next(
        int(line.split()[1]) for line in Path(f"/proc/{pid}/{file}").read_text().splitlines() if line.startswith(field)
    )


def cpu_ms(pid):
    return sum(int((task / "schedstat").read_text().split()[0]) for task in Path(f"/proc/{pid}/task").iterdir()) / 1e6


def measure_footprint(count, python):
    with serving(ENGINE, SANDPOOL, pool={"min": count}, python=python) as daemon:
        daemon.wait_until_warm(count)
        client = daemon.client()
        for _ in range(100):
            client.run("print(2**10)")
        containers = [docker.from_env().containers.get(name) for name in client.sandboxes()]
        wardens = [container.attrs["State"]["Pid"] for container in containers]
        usage = [container.stats(stream=False, one_shot=True)["memory_stats"]["stats"] for container in containers]
        own = statistics.median(sum(stats.get(key, 0) for key in ("rss", "anon", "shmem")) for stats in usage) / MIB
        before = sum(map(cpu_ms, [daemon.process.pid, *wardens]))
        time.sleep(5)
        idle = (sum(map(cpu_ms, [daemon.process.pid, *wardens])) - before) / 5000 * 100
        print(f"{count} sandboxes, python {json.dumps(python)}: {own:.1f} MiB each; idle CPU {idle:.2f}% of a core")
        return kib(daemon.process.pid, "status", "VmRSS") / 1024, max(
            kib(pid, "status", "VmRSS") for pid in wardens
        ) / 1024


def draw(path):
    figure, panels = plt.subplots(len(WORK), figsize=(8, 6), sharex=True, height_ratios=[9, 4, 3], layout="constrained")
    for panel, work in zip(panels, WORK, strict=True):
        names = sorted((who for each, who in times if each == work), key=lambda who: -p50(work, who))
        colours = ["#1a7f64" if "sandpool" in who else "#9aa3ad" for who in names]
        bars = panel.barh(names, [p50(work, who) for who in names], color=colours, log=True)
        panel.bar_label(bars, fmt="%.1f ms", padding=3)
        panel.set_title(work, loc="left")
        panel.spines[["top", "right"]].set_visible(False)
    panels[-1].set(xlabel="median time for one block, logarithmic", xlim=(0.3, 4000))
    figure.savefig(path, dpi=100)


def main(chart):
    version = subprocess.check_output(["docker", "version", "--format", "{{.Server.Version}}"], text=True).strip()
    print(f"{os.cpu_count()} cores, Docker {version}, client on Python {sys.version.split()[0]}")
    with serving(ENGINE, SANDPOOL) as daemon:
        daemon.wait_until_warm(2)
        measure_blocks(daemon)
        file_ratio, our_rate = measure_speed(daemon)
    lives = [start_and_stop(SandpoolCodeExecutor), start_and_stop(lambda: DockerCommandLineCodeExecutor(IMAGE))]
    print(f"start plus stop: the adapter {lives[0]:.2f} s, AutoGen's Docker executor {lives[1]:.2f} s")
    their_rate = rate(lambda: lambda: milliseconds(DOCKER), 2)
    print(f"16 clients, a container for each run: {their_rate:.1f} runs/s")
    measure_footprint(2, {"preload": []})
    daemon_mib, warden_mib = measure_footprint(32, {})

    for work, peer, ours, least in [
        ("print(2**10)", "AutoGen, Docker", "sandpool", 30),
        ("print(2**10)", "AutoGen, no sandbox", "sandpool", 7),
        ("pandas sum", "AutoGen, Docker", "sandpool", 60),
        ("echo hi", "AutoGen, Docker", "sandpool", 25),
        ("print(2**10)", "AutoGen, Docker", "sandpool, AutoGen adapter", 15),
        ("pandas sum", "AutoGen, Docker", "sandpool, AutoGen adapter", 25),
        ("print(2**10)", "sandpool", "sandpool, stateful", 1),
        ("print(2**10)", "a container for each run", "sandpool, one-shot", 50),
    ]:
        judge(f"{work}: {ours}, times faster than {peer}", p50(work, peer) / p50(work, ours), least)
    judge("16 clients, times the rate of a container for each run", our_rate / their_rate, 40)
    judge(
        "2,000 files, times an empty session",
        p50("print(2**10)", "sandpool, 2,000 files") / p50("print(2**10)", "sandpool"),
        most=3,
    )
    judge("start plus stop, times AutoGen's", lives[0] / lives[1], most=1)
    judge("files, share of the raw stream's rate", file_ratio, 0.5)
    judge("the daemon with 32 sandboxes, MiB", daemon_mib, most=25)
    judge("a warden, MiB", warden_mib, most=1)
    draw(chart)
    print(f"the chart is in {chart}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as state:
        os.environ["SANDPOOL_STATE_DIR"] = state
        main(sys.argv[1])
