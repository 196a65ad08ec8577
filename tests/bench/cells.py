"""Measures cells beside Jupyter on the host, and E2B's client beside the engine's own calls."""

import os
import subprocess
import tempfile
import time
from functools import partial

import docker
from autogen_ext.code_executors.jupyter import JupyterCodeExecutor
from cold import DOCKER, IMAGE, milliseconds
from daemon import Daemon, serving
from e2b import Sandbox
from harness import free_port
from warm import ENGINE, SANDPOOL, WORK, autogen, judge, measure, p50

SMALL_IMAGE = "sandpool-bench-small"
_, PANDAS, PANDAS_SUM = WORK["pandas sum"]


def first_result_of_a_session(client):
    session = client.open(stateful=True)
    output = client.run(PANDAS, session=session)["output"]
    return output, partial(client.end, session)


def first_result_of_a_kernel(folder):
    kernel = autogen(JupyterCodeExecutor(output_dir=folder))
    return kernel.__enter__()(PANDAS, "python"), partial(kernel.__exit__, None, None, None)


def time_to_first_result(begin):
    """The end is not timed, and neither is the pause in which a sandbox is scrubbed."""
    start = time.perf_counter()
    output, end = begin()
    seconds = time.perf_counter() - start
    assert output.strip() == PANDAS_SUM.strip(), output
    end()
    time.sleep(0.2)
    return seconds


def measure_cells(folder):
    build = [SANDPOOL, "image", "build", "--small", "--quiet", "--base", "sandpool-base:bookworm", "--tag", SMALL_IMAGE]
    subprocess.run(build, check=True)
    with serving(ENGINE, SANDPOOL, others={"small": {"image": SMALL_IMAGE, "pool": {"min": 0}}}) as daemon:
        client = daemon.client()
        full, small = (client.open(stateful=True, profile=each) for each in ("default", "small"))
        daemon.wait_until_warm(1)
        with autogen(JupyterCodeExecutor(output_dir=folder)) as jupyter:
            measure(
                "a cell",
                {
                    "sandpool": (lambda: client.run("2**10", session=full)["blocks"][0]["value"], "1024", 50),
                    "without IPython": (lambda: client.run("2**10", session=small)["blocks"][0]["value"], "1024", 50),
                    "AutoGen, Jupyter": (lambda: jupyter("2**10", "python"), "1024", 10),
                },
            )
        beginnings = [partial(first_result_of_a_session, client), partial(first_result_of_a_kernel, folder)]
        pairs = [list(map(time_to_first_result, beginnings)) for _ in range(7)]
    ours, theirs = (sorted(each)[3] * 1000 for each in zip(*pairs, strict=True))
    print(f"to the first result of a pandas cell: a session {ours:.1f} ms, a kernel {theirs:.0f} ms")
    judge("a cell, times faster than Jupyter", p50("a cell", "AutoGen, Jupyter") / p50("a cell", "sandpool"), 5)
    judge("a cell, times one without IPython", p50("a cell", "sandpool") / p50("a cell", "without IPython"), most=1.5)
    judge("a first result, times faster than a new kernel", theirs / ours, 15)


def whole_life():
    with Sandbox.create() as sandbox:
        return sandbox.commands.run("python3 -c 'print(2**10)'").stdout


def measure_e2b(folder):
    daemon, address = Daemon(ENGINE, folder, SANDPOOL), ("127.0.0.1", free_port())
    url = f"http://{address[0]}:{address[1]}"
    daemon.env["SANDPOOL_TOKEN"] = key = f"e2b_{os.urandom(20).hex()}"
    os.environ.update(E2B_API_URL=url, E2B_SANDBOX_URL=url, E2B_API_KEY=key, no_proxy=address[0])
    daemon.configure(others={"e2b": {"extends": "e2b", "pool": {"min": 3}}}, pool={"min": 0})
    container = docker.from_env().containers.run(IMAGE, ["sleep", "600"], detach=True, network_mode="none")
    try:
        with daemon.running("--listen", url.removeprefix("http://"), address=address):
            for each in [Sandbox.create() for _ in range(3)]:
                each.kill()
            with Sandbox.create() as sandbox:
                contenders = {
                    "E2B's client": (lambda: sandbox.commands.run("true").exit_code, 0, 30),
                    "docker exec": (lambda: container.exec_run(["true"]).exit_code, 0, 3),
                }
                measure("run true", contenders)
            contenders = {
                "E2B's client": (whole_life, "1024\n", 10),
                "a container for each": (lambda: milliseconds(DOCKER) and "1024\n", "1024\n", 1),
            }
            measure("a whole life", contenders)
    finally:
        container.remove(force=True)
    for work, peer in [("a whole life", "a container for each"), ("run true", "docker exec")]:
        judge(f"{work}, times faster than {peer}", p50(work, peer) / p50(work, "E2B's client"), 10)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as own:
        measure_cells(own)
        measure_e2b(own)
