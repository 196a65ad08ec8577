"""Many clients at once, while sandboxes are killed, rotation fires and the engine restarts. `make soak` runs it long.

The engine is a private one, since the host's is not ours to restart.
"""

import collections
import contextlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from daemon import serving
from harness import BUILD, background, listens, records, wait_for
from streams import Workspace, use_workspace

CLIENTS = 16
CONFIG = {"pool": {"min": 2, "max": 6, "idle": 2}, "python": {"preload": []}, "server": {"reserve": 0}}


class PrivateEngine(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.socket = folder, f"{folder}/podman.sock"
        self.restart()

    def restart(self):
        self.close()
        self.enter_context(
            background(["podman", "system", "service", "--time=0", f"unix://{self.socket}"], cwd=self.folder)
        )
        wait_for(lambda: listens(self.socket), "Podman's service")


def one_run(client, number, answered):
    """Gives "right" or the kind of clean error. Anything else fails."""
    session = None
    if number % 10 == 0:
        answer = client.call("POST", "/v1/sessions")
        if answer.status == 429:
            return one_run(client, number + 0.5, answered)
        if answer.status != 201:
            assert answer.status == 503, answer.body
            return "HTTP 503"
        session = answer.json()["id"]
    code = f"import os; print({number}, os.path.exists('mine')); open('mine', 'w')"
    answer = client.try_run(code, session=session)
    answered[answer.json()["id"]] = answer.json()["status"] if answer.status == 200 else None
    if session:
        assert client.call("DELETE", f"/v1/sessions/{session}").status in (204, 410)
    if answer.status != 200:
        assert answer.status in (410, 503), answer.body
        return f"HTTP {answer.status}"
    result = answer.json()
    # A killed container may take its block down first.
    if result["status"] == "error" or result["exit_code"] == 137:
        assert f"{number} False\n".startswith(result["output"]), result
        return "lost"
    assert (result["status"], result["output"]) == ("ok", f"{number} False\n"), result
    return "right"


def one_workspace(daemon, number):
    """As one_run. Only the loss of its sandbox excuses a failure. Gives None if no session fits."""
    with contextlib.closing(daemon.client()) as client:
        opened = client.call("POST", "/v1/sessions", {"name": f"soak-{number}"})
    if opened.status != 201:
        assert opened.status in (429, 503), opened.body
        return None if opened.status == 429 else "HTTP 503"
    with Workspace(daemon, session=opened.json()["id"]) as own:
        try:
            use_workspace(own, b"%d" % number)
        except (AssertionError, StopIteration, ConnectionError):
            wait_for(lambda: own.file("GET", "stat", "").status == 410, "the loss of the sandbox")
            return "lost"
    return "right"


class Diary:
    """A durable session that counts its visits. There are more of them than sandboxes, so most visits wake one."""

    def __init__(self, name):
        self.name, self.least, self.most = name, 0, 0

    def visit(self, client, answered):
        """As one_run. Only a wake that says so may have gone back."""
        opened = client.call("POST", "/v1/sessions", {"name": self.name, "durable": True, "stateful": True})
        code = "n = globals().get('n', 0) + 1; open('log', 'a').write('.'); print(n, len(open('log').read()))"
        answer = self.run(client, code, answered) if opened.status < 300 else opened
        if answer.status != 200:
            assert answer.status in (410, 429, 503), answer.body
            return None if answer.status == 429 else f"HTTP {answer.status}"
        result = answer.json()
        woke = result.get("woke", {})
        if woke.get("recovered"):
            self.least = 0
        self.most += 1
        # An interpreter that is killed while it is saved or loaded is reported, and its count starts again.
        if result["status"] != "ok" or result["state_lost"]:
            assert result["status"] == "error" or result["exit_code"] == 137 or result["state_lost"], result
            while client.call("DELETE", f"/v1/sessions/{self.name}").status not in (204, 404):
                continue
            self.least = self.most = 0
            return "lost"
        in_memory, in_file = map(int, result["output"].split())
        assert self.least < in_memory == in_file <= self.most, (vars(self), result)
        self.least = self.most = in_file
        return "right"

    def run(self, client, code, answered):
        answer = client.try_run(code, session=self.name)
        answered[answer.json()["id"]] = answer.json()["status"] if answer.status == 200 else None
        return answer


def under_load(daemon, runs, disturb, deadline, answered):
    """Runs at least `runs`, and until `disturb` has returned. That is given a function that tells how far they are."""
    outcomes, lock, disturbed = collections.Counter(), threading.Lock(), threading.Event()

    def work(first):
        diary = Diary(f"diary-{first}-{runs}")
        with contextlib.closing(daemon.client()) as client:
            for number in range(first, 10**9, CLIENTS):
                assert time.monotonic() < deadline, "out of time"
                if number >= runs and disturbed.is_set():
                    client.call("DELETE", f"/v1/sessions/{diary.name}")
                    return
                outcome = (
                    (number % 50 == 7 and one_workspace(daemon, number))
                    or (number % 25 == 3 and diary.visit(client, answered))
                    or one_run(client, number, answered)
                )
                time.sleep(0 if outcome == "right" else 0.1)
                with lock:
                    outcomes[outcome] += 1

    with ThreadPoolExecutor(CLIENTS) as threads:
        workers = [threads.submit(work, first) for first in range(CLIENTS)]
        try:
            disturb(lambda: 1 if any(worker.done() for worker in workers) else outcomes.total() / runs)
        finally:
            disturbed.set()
        for worker in workers:
            worker.result()
    return dict(outcomes)


def at_rest(daemon):
    """The daemon's containers, descriptors and memory in KiB, once the pool is back at its minimum."""
    with contextlib.closing(daemon.client()) as client:
        wait_for(lambda: len(client.sandboxes()) == len(client.sandboxes("idle")) == 2, "the pool to settle")
        label = f"label=sandpool.instance={client.status()['instance']}"
    containers = subprocess.check_output(["podman", "ps", "-aq", "--filter", label]).split()
    process = Path(f"/proc/{daemon.process.pid}")
    time.sleep(1)
    memory = next(line for line in (process / "status").read_text().splitlines() if line.startswith("RssAnon"))
    return len(containers), len(os.listdir(process / "fd")), int(memory.split()[1])


def check_audit(daemon, answered):
    """`answered` has each request's status by its id, or None where the answer was an HTTP error."""
    logged = collections.defaultdict(list)
    started = {record["id"] for record in records(daemon.audit_log, event="process") if record["allowed"]}
    ended = {record["id"] for record in records(daemon.audit_log, event="process_end")}
    assert started
    assert started == ended
    for record in records(daemon.audit_log):
        if not record["event"].startswith("process"):
            logged[record.get("id")].append(record.get("status", record["event"]))
    del logged[None]
    assert logged == {key: ["start", status] if status else ["error"] for key, status in answered.items()}
    verified = daemon.command("audit", "verify")
    assert verified.returncode == 0, verified.stderr
    print(f"{len(answered)} requests have their records; {verified.stdout.decode().splitlines()[0]}")


def soak(binary, runs, seconds):
    deadline = time.monotonic() + seconds
    with (
        tempfile.TemporaryDirectory() as folder,
        PrivateEngine(folder) as engine,
        serving(engine.socket, binary, **CONFIG) as daemon,
    ):

        def rotate():
            with contextlib.closing(daemon.client()) as client:
                assert client.call("POST", "/v1/rotate").status == 200

        def kill_one():
            with contextlib.closing(daemon.client()) as client:
                subprocess.run(
                    ["podman", "kill", *client.sandboxes("busy", "idle", "session")[:1]], capture_output=True
                )

        def spread(*events):
            def disturb(progress):
                for index, event in enumerate(events, 1):
                    wait_for(lambda index=index: progress() >= index / (len(events) + 1), "progress", seconds)
                    event()

            return disturb

        answered = {}
        began = at_rest(daemon)
        calm = under_load(daemon, runs // 4, spread(rotate, rotate), deadline, answered)
        warmed = at_rest(daemon)
        kills = [kill_one] * (1 + runs // 2000)
        rough = under_load(
            daemon, runs - runs // 4, spread(*kills, rotate, engine.restart, *kills, rotate), deadline, answered
        )
        ended = at_rest(daemon)
        check_audit(daemon, answered)
        wakes = len(records(daemon.audit_log, action="wake", error=None))
        assert (wakes > 0, list(daemon.store.glob("*/*"))) == (True, [])
    print(f"with rotation alone: {calm}\nwith kills, rotation and an engine restart: {rough}")
    print(f"containers, descriptors, KiB: {began} at the start, {warmed} between the two, {ended} at the end")
    print(f"{wakes} wakes")
    assert set(calm) == {"right"}
    assert rough["right"] > runs / 4
    assert began[0] == ended[0]
    assert warmed[:2] == ended[:2]
    return ended[2] - began[2]


if __name__ == "__main__":
    count = int(sys.argv[1])
    sys.exit(soak(BUILD / "sandpool", count, count / 20) > 4096)
