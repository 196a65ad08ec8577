"""Two daemons with a bucket as their store."""

import collections
import contextlib
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import bucket
import pytest
from cluster import DAEMONS, Remote, kubectl, pods, ready_daemons, service_address
from harness import PATIENCE, succeeded, wait_for

NODE = "10.200.0.1"
START = "import pandas; frame = pandas.DataFrame({'a': [1, 2]}); n = 0\ndef total(): return int(frame.a.sum())"
VISIT = "n += 1; open('log', 'a').write('.'); print(n, len(open('log').read()), total(), open('upload').read())"


def roll_out(*command):
    old = set(ready_daemons())
    kubectl(*command)
    wait_for(lambda: old.isdisjoint(pods(DAEMONS)), "the old daemons to go", 3 * PATIENCE)
    ready_daemons()


def patch(**container):
    return (
        "patch",
        "deployment",
        "sandpool",
        "-p",
        json.dumps({"spec": {"template": {"spec": {"containers": [container]}}}}),
    )


@pytest.fixture(scope="module", autouse=True)
def _with_bucket():
    with bucket.seaweedfs(also_on="0.0.0.0") as port:
        settings = {"store": {"bucket": f"http://{NODE}:{port}/tests"}, "server": {"max_sandboxes": 6}}
        env = [{"name": name, "value": value} for name, value in bucket.CREDENTIALS.items()]
        roll_out(*patch(name="sandpool", args=["--set", json.dumps(settings)], env=env))
        yield
        roll_out(*patch(name="sandpool", args=None))


def test_a_rollout_under_load_loses_nothing_and_fails_no_request():
    visits, done, address = collections.Counter(), threading.Event(), service_address()

    def work(number):
        """Half of them go by a name, and half keep their connection."""
        with contextlib.closing(Remote(address)) as client:
            session = client.open(durable=True, stateful=True, name=f"chat-{number}")
            session = f"chat-{number}" if number < 2 else session
            assert client.call("PUT", f"/v1/sessions/{session}/files/upload", str(number).encode()).status == 204
            succeeded(client.run(START, session=session))
            while not done.wait(0.05):
                count = visits[number] + 1
                assert succeeded(client.run(VISIT, session=session)) == f"{count} {count} 3 {number}\n"
                visits[number] = count
                if number % 2:
                    client.close()
            client.end(session)

    def more_visits():
        before = visits.copy()
        wait_for(
            lambda: any(map(lambda each: each.done(), workers)) or all(visits[n] > before[n] + 5 for n in range(4)),
            "visits",
        )

    with ThreadPoolExecutor() as pool:
        workers = [pool.submit(work, number) for number in range(4)]
        try:
            more_visits()
            roll_out("rollout", "restart", "deployment/sandpool")
            more_visits()
        finally:
            done.set()
        for worker in workers:
            worker.result()


def test_a_parked_sandbox_of_e2b_is_woken_through_any_daemon(pair):
    made = pair[0].call("POST", "/v2/sandboxes", {"templateID": "default", "autoPause": True}).json()
    token = {"X-Access-Token": made["envdAccessToken"], "Authorization": ""}
    assert pair[1].call("POST", "/files?path=a", b"text", **token).status == 200
    for client in pair:
        pair[1].act(made["sandboxID"], "park")
        assert client.call("GET", "/files?path=a", **token).body == b"text"
    assert pair[1].call("DELETE", f"/sandboxes/{made['sandboxID']}").status == 204


def test_a_full_daemon_hands_on_sessions_of_every_front(pair):
    full, other = pair
    own = [full.open() for _ in range(4)]
    tool = {"name": "run_code", "arguments": {"code": "1", "session": "new"}}
    openings = [("/v2/sandboxes", {"templateID": "default"})]
    openings += [("/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": tool})]
    for number in range(4):
        openings += [
            ("/v1/sessions", {"name": f"n{number}"}),
            (f"/azure/executions?identifier=i{number}", {"code": "1"}),
        ]
    for route, body in openings:
        assert full.call("POST", route, body).status in (200, 201), route
        (handed,) = other.status()["sessions"]
        full.end(handed["name"] or handed["id"])
    for each in own:
        full.end(each)
