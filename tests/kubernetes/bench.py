"""Measures the shipped deployment beside a daemon on Docker, and what each session costs the cluster."""

import collections
import contextlib
import os
import statistics
import time
from pathlib import Path

from cluster import Remote, deploy, ready_daemons
from daemon import serving
from harness import BUILD, wait_for

TURNS, SESSIONS, RUNS, MIB = 10, 12, 2000, 1 << 20
WORK = {
    "print(2**10)": ("python", "print(2**10)", "1024\n", 50),
    "pandas sum": ("python", "import pandas as pd\nprint(pd.DataFrame({'a': range(1000)})['a'].sum())", "499500\n", 10),
    "echo hi": ("bash", "echo hi", "hi\n", 50),
}
PARTS = ["pod", "kube-apiserver", "etcd", "kubelet", "containerd", "containerd-shim", "sandpool"]


def compare(contenders):
    for work, (language, code, expected, runs) in WORK.items():
        times = collections.defaultdict(list)
        for _ in range(TURNS):
            for who, (client, session) in contenders.items():
                for _ in range(runs):
                    start = time.perf_counter()
                    assert client.run(code, language, session)["output"] == expected
                    times[who].append((time.perf_counter() - start) * 1000)
        for who, samples in times.items():
            p50, p99 = statistics.median(samples), statistics.quantiles(samples, n=100)[-1]
            ratio = p50 / statistics.median(times["Docker"])
            print(f"{work:14} {who:20} p50 {p50:6.2f} ms   p99 {p99:6.2f} ms   {ratio:.2f} times Docker's")


def usage():
    """Private memory in MiB and CPU time in ms, for each part. All that is in a sandbox's pod counts as one."""
    memory, cpu = collections.Counter(), collections.Counter()
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
            part = "pod" if int(status["Uid"].split()[0]) >= 1 << 30 else status["Name"].strip()
            rollup = dict(line.split(":", 1) for line in (process / "smaps_rollup").read_text().splitlines()[1:])
            memory[part] += sum(int(rollup[key].split()[0]) for key in ("Pss_Anon", "Pss_Shmem")) / 1024
            # With the children that it has reaped: a block's process, or runc.
            ticks = (process / "stat").read_text().rpartition(")")[2].split()[11:15]
            cpu[part] += sum(map(int, ticks)) * 1000 / os.sysconf("SC_CLK_TCK")
    return memory, cpu


def growth(before, after):
    return {part: after[part] - before[part] for part in PARTS}


def cpu_during(action):
    before = usage()[1]
    action()
    return growth(before, usage()[1])


def show(what, figures, divisor):
    print(f"{what}: " + ", ".join(f"{part} {figures[part] / divisor:.2f}" for part in PARTS))


def settle(clients):
    for client in clients:
        client.close()
        wait_for(lambda client=client: client.sandboxes("idle") and not client.sandboxes("starting"), "the pool")
    time.sleep(10)
    return sum(len(client.sandboxes()) for client in clients), usage(), cpu_during(lambda: time.sleep(20))


def measure_sessions(clients):
    few, (memory_before, cpu_before), idle_before = settle(clients)
    for client in clients * SESSIONS:
        client.close()
        client.run("print(1)", session=client.open())
    many, (memory, cpu), idle = settle(clients)
    print(f"from {few} to {many} sandboxes")
    show("MiB for each sandbox", growth(memory_before, memory), many - few)
    show("CPU ms to start one", growth(cpu_before, cpu), many - few)
    show("idle millicores for each", growth(idle_before, idle), (many - few) * 20)


def main():
    deploy()
    holder, other = clients = [Remote(address) for address in ready_daemons().values()]
    session = holder.open()
    with serving(os.environ["DOCKER_HOST"].removeprefix("unix://"), BUILD / "sandpool") as docker:
        docker.wait_until_warm(2)
        client = docker.client()
        contenders = {"Docker": (client, client.open()), "Kubernetes": (holder, session)}
        settle([holder])
        compare(contenders | {"Kubernetes, relayed": (other, session)})
    show(
        "CPU ms for each run", cpu_during(lambda: [holder.run("print(1)", session=session) for _ in range(RUNS)]), RUNS
    )
    data, route = os.urandom(64 * MIB), f"/v1/sessions/{session}/files/data"
    start = time.perf_counter()
    holder.call("PUT", route, data)
    assert holder.call("GET", route).body == data
    print(f"64 MiB in, then out: {128 / (time.perf_counter() - start):.0f} MiB/s")
    holder.end(session)
    measure_sessions(clients)


if __name__ == "__main__":
    main()
