"""A config lasts as long as something uses it, and no longer."""

import contextlib
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import BUILD, BUSYBOX, succeeded, wait_for
from test_tenants import tenants

ON_DEMAND = {"image": BUSYBOX, "pool": {"min": 0}}


def reload(daemon):
    earlier = daemon.log().count("reloaded")
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: daemon.log().count("reloaded") > earlier or "keeping the old" in daemon.log(), "the reload")
    assert "keeping the old" not in daemon.log(), daemon.log()


def anonymous_mib(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0]) / 1024


def test_reloads_do_not_add_up(serve):
    """Each config takes most of a MiB, and has a profile that the next one drops."""
    daemon = serve(binary=BUILD / "sandpool", **ON_DEMAND)
    languages = {f"l{n}": {"command": ["a" * 4000], "extension": "a"} for n in range(200)}
    client, before = daemon.client(), anonymous_mib(daemon.process.pid)
    for index in range(16):
        daemon.configure(others={f"p{index}": ON_DEMAND}, sections={"languages": languages}, **ON_DEMAND)
        reload(daemon)
    wait_for(lambda: client.status() and anonymous_mib(daemon.process.pid) < before + 6, "the memory to come back")


@pytest.mark.parametrize("binary", ["sandpool-sanitized", "sandpool-threads"])
def test_what_began_under_an_old_config_outlives_it(serve, binary):
    """The sanitizers see any use of a config that has been freed."""
    sections = tenants(a={"runs_per_minute": 60000})
    daemon = serve(binary=BUILD / binary, others={"dropped": ON_DEMAND | {"env": {"N": "0"}}}, sections=sections)
    client, stop = daemon.client("a"), threading.Event()
    ended, session = client.open(), client.open(profile="dropped")
    client.end(ended)

    def work(accept):
        body = {"blocks": [{"language": "sh", "code": "sleep 0.05; echo ran"}]}
        with contextlib.closing(daemon.client("a")) as own:
            while not stop.is_set():
                answer = own.call("POST", "/v1/run", body, Accept=accept)
                assert (answer.status, b'"ran\\n"' in answer.body) == (200, True), answer.body

    with ThreadPoolExecutor() as threads:
        workers = [threads.submit(work, accept) for accept in ("application/json", "text/event-stream") * 2]
        try:
            for index in range(1, 4):
                daemon.configure(image=BUSYBOX, sections=sections, env={"N": str(index)})
                reload(daemon)
                assert succeeded(client.run("echo $N", "sh")) == f"{index}\n"
        finally:
            stop.set()
        for worker in workers:
            worker.result()
    assert succeeded(client.run("echo $N", "sh", session)) == "0\n"
    assert client.try_run("true", "sh", ended).status == 410
    client.end(session)
    owner = daemon.client()
    wait_for(lambda: b'sandboxes{profile="dropped"' not in owner.call("GET", "/metrics").body, "the profile to go")
