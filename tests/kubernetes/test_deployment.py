"""The shipped manifests: two daemons behind one Service."""

import collections
import contextlib
import json
import random
import ssl
import subprocess
import threading
import types
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from cluster import DAEMONS, TOKEN, Remote, get, kubectl, pods, ready_daemons, service_address
from harness import PATIENCE, succeeded, wait_for
from streams import Workspace, use_workspace

CASES = {
    "python": ("print(2**10)", "python", {}, "ok", "1024\n"),
    "pandas": ("import pandas\nprint(pandas.Series([1, 2]).sum())", "python", {}, "ok", "3\n"),
    "plot": ("import matplotlib.pyplot as p\np.plot([1])\np.savefig('a.png')", "python", {}, "ok", ""),
    "node": ("console.log(1 + 1)", "js", {}, "ok", "2\n"),
    "stdin": ("cat", "bash", {"stdin": "é\n"}, "ok", "é\n"),
    "a made program": ("printf '#!/bin/sh\\necho hi' >a; chmod +x a; ./a", "bash", {}, "ok", "hi\n"),
    "loopback": (
        "from socket import *\nown = create_server(('127.0.0.1', 0))\ncreate_connection(own.getsockname())",
        "python",
        {},
        "ok",
        "",
    ),
    "failure": ("1 / 0", "python", {}, "failed", "ZeroDivisionError"),
    "timeout": ("while True: pass", "python", {"timeout": 0.3}, "timeout", ""),
    "memory": ("x = bytearray(2**30)", "python", {}, "out_of_memory", ""),
    "disk": ("head -c 200M /dev/zero >a || ! rm a", "bash", {}, "failed", "No space left"),
    "pids": ("for i in $(seq 70); do sleep 9 & done", "sh", {}, "failed", "fork"),
    "policy": ("rm -rf /", "bash", {}, "rejected", ""),
    "strict": ("print(1)", "python", {"profile": "strict"}, "ok", "1\n"),
}


@pytest.mark.parametrize("case", CASES)
def test_cases_through_the_service(case):
    code, language, fields, status, output = CASES[case]
    with contextlib.closing(Remote(service_address())) as client:
        result = client.run(code, language, **fields)
    assert result["status"] == status, result
    assert output in result["output"]


def test_doctor_passes_in_a_daemons_pod():
    report = json.loads(kubectl("exec", "deployment/sandpool", "--", "sandpool", "doctor", "--json"))
    assert {each["profile"] for each in report["checks"]} >= {"default", "strict", "azure"}
    assert [each for each in report["checks"] if each["result"] != "ok"] == []


def test_doctor_fails_a_limit_on_an_age_that_it_cannot_see():
    doctor = ["sandpool", "doctor", "--json", "--profile", "strict", "--max-image-age", "30d"]
    report = json.loads(kubectl("exec", "deployment/sandpool", "--", *doctor, check=False))
    assert [each["check"] for each in report["checks"] if each["result"] == "fail"] == ["image_age"]


def test_the_role_allows_no_more_than_it_needs():
    def can(*what):
        return kubectl("auth", "can-i", "--as=system:serviceaccount:sandpool:sandpool", *what, check=False) == "yes\n"

    assert can("create", "pods")
    assert not can("get", "secrets")
    assert not can("patch", "pods")
    assert not can("create", "pods", "--subresource=exec")
    assert not can("delete", "networkpolicies")
    assert not can("create", "pods", "--namespace=default")


def test_a_pod_is_scrubbed_and_used_again(pair):
    client = pair[0]
    served = collections.Counter()
    for _ in range(len(client.sandboxes()) + 2):
        session = client.open()
        script = "ls -A . /dev/shm /tmp | grep left; pgrep sleep; touch left /tmp/left /dev/shm/left; sleep 99 &"
        assert succeeded(client.run(script, "bash", session)) == ""
        served[client.status()["sessions"][0]["sandbox"]] += 1
        client.end(session)
    assert max(served.values()) > 1


def test_a_session_is_served_whichever_daemon_is_asked(pair):
    holder, other = pair
    session = holder.open(stateful=True)
    route = f"/v1/sessions/{session}"
    data = random.Random(1).randbytes(80 << 20)
    assert succeeded(other.run("x = 41", session=session)) == ""
    assert succeeded(holder.run("print(x + 1)", session=session)) == "42\n"
    assert other.call("PUT", f"{route}/files/a%20b%3F", data).status == 204
    assert other.call("GET", f"{route}/files/a%20b%3F").body == data
    assert other.call("PUT", f"{route}/files/chunked", iter([b"in ", b"pieces"])).status == 204
    assert other.call("PUT", f"{route}/files/empty", b"").status == 204
    assert other.call("DELETE", f"{route}/files/a%20b%3F").status == 204
    assert other.call("GET", f"{route}/files").body == holder.call("GET", f"{route}/files").body
    assert other.call("GET", f"{route}/files/chunked").body == b"in pieces"
    assert other.call("GET", f"{route}/files/absent").json() == holder.call("GET", f"{route}/files/absent").json()
    assert other.call("POST", f"{route}/run", b"{").status == 400
    assert other.call("POST", f"{route}/run", **{"Content-Length": 65 << 20}).status == 413
    assert other.call("GET", f"{route}/files", Authorization="Bearer wrong").status == 401
    other.end(session)
    assert other.try_run("1", session=session).status == 410
    assert other.try_run("1", session=uuid.uuid4().hex).status == 404


@pytest.mark.parametrize("asked", [0, 1], ids=["holder", "relayed"])
def test_processes_terminals_watches_and_ports(pair, asked):
    daemon = types.SimpleNamespace(client=lambda _: Remote(pair[asked].path))
    pair[0].open(name=f"job-{asked}")
    with Workspace(daemon, session=f"job-{asked}") as own:
        use_workspace(own, b"word")
        assert own.exec("echo out; exit 3") == (b"out\n", b"", {"status": "failed", "exit_code": 3, "signal": None})


def test_a_full_daemon_hands_a_new_session_to_another(pair):
    full, other = pair
    sessions = []
    try:
        # With no body, and so of the default profile: 16 sandboxes for each daemon, less the reserve of 2.
        while (answer := full.call("POST", "/v1/sessions")).status == 201:
            sessions.append(answer.json()["id"])
        assert (answer.status, len(sessions)) == (429, 28)
        assert "sessions hold every sandbox" in answer.json()["detail"]
        other.close()
        assert {each["id"] for each in other.status()["sessions"]} == set(sessions[14:])
        assert succeeded(full.run("print(1)", session=sessions[-1])) == "1\n"
    finally:
        for session in sessions:
            full.end(session)
        # Until the pools shrank, their requests would leave a small node no room for the other tests' pods.
        kubectl("delete", "pods", "-l", "sandpool.role=sandbox")


def test_a_relayed_run_streams_and_is_cancelled_by_hanging_up(pair):
    holder, other = pair
    session = holder.open()
    body = json.dumps({"blocks": [{"language": "sh", "code": "echo first; sleep 500"}], "timeout": 500})
    other.request("POST", f"/v1/sessions/{session}/run", body, other.credentials | {"Accept": "text/event-stream"})
    with other.getresponse() as response:
        assert response.headers["Content-Type"] == "text/event-stream"
        assert any(b"first" in line for line in response)
    other.close()
    assert succeeded(holder.run("echo free", "sh", session)) == "free\n"
    holder.end(session)


def send_mcp(client, method, params, **rest):
    message = {"jsonrpc": "2.0", "method": method, "params": params} | rest
    return client.call("POST", "/mcp", message, **{"Mcp-Session-Id": "one"})


def run_by_mcp(client, **arguments):
    answer = send_mcp(client, "tools/call", {"name": "run_code", "arguments": arguments}, id=7)
    return answer.json()["result"]["content"][0]["text"]


def cancel_by_mcp(client):
    assert send_mcp(client, "notifications/cancelled", {"requestId": 7}).status == 202


def test_mcp_sessions_and_cancellations_reach_their_daemon(pair):
    session = run_by_mcp(pair[0], code="x = 41", session="new").removeprefix("[session: ")[:32]
    assert run_by_mcp(pair[1], code="x + 1", session=session) == "42\n"
    with ThreadPoolExecutor() as pool, contextlib.closing(Remote(pair[0].path)) as watcher:
        slow = pool.submit(run_by_mcp, pair[0], code="sleep 500", language="sh", session=session, timeout=500)
        wait_for(lambda: any(each["busy"] for each in watcher.status()["sessions"] if each["id"] == session), "the run")
        cancel_by_mcp(pair[1])
        assert "cancelled" in slow.result(PATIENCE)
    pair[1].end(session)


@contextlib.contextmanager
def unready_daemon():
    """A client of a third daemon, which works, but waits for a readiness gate that nothing opens."""
    pod = get("deployment", "sandpool")["spec"]["template"] | {"apiVersion": "v1", "kind": "Pod"}
    pod["metadata"]["name"] = "unready"
    pod["spec"]["readinessGates"] = [{"conditionType": "example.com/never"}]
    kubectl("create", "-f", "-", stdin=json.dumps(pod))
    try:
        kubectl("wait", "--for=condition=ContainersReady", "pod/unready", f"--timeout={PATIENCE}s")
        with contextlib.closing(Remote(get("pod", "unready")["status"]["podIP"])) as client:
            yield client
    finally:
        kubectl("delete", "pod", "unready")


def test_an_mcp_cancellation_reaches_a_daemon_that_is_not_ready(pair):
    with ThreadPoolExecutor() as pool, unready_daemon() as holder:
        slow = pool.submit(run_by_mcp, holder, code="sleep 500", language="sh", timeout=500)
        # It is repeated because the run may not have arrived, and the list of daemons may not have the new one.
        wait_for(lambda: cancel_by_mcp(pair[0]) or slow.done(), "the cancellation")
        assert "cancelled" in slow.result()


def test_an_e2b_sandbox_is_reached_through_every_daemon_by_its_own_token(pair):
    made = pair[0].call("POST", "/v2/sandboxes", {"templateID": "base"}).json()
    token = {"X-Access-Token": made["envdAccessToken"], "Authorization": ""}
    assert pair[1].call("POST", "/files?path=a", b"text", **token, **{"X-Metadata-Kind": "note"}).json()[0]["metadata"]
    assert b'"text":"text"' in pair[1].call("POST", "/execute", {"code": "open('a').read()"}, **token).body
    assert pair[1].call("GET", "/health", **token | {"X-Access-Token": made["sandboxID"] * 2}).status == 401
    assert pair[1].call("DELETE", f"/sandboxes/{made['sandboxID']}").status == 204
    assert [client.call("GET", "/health", **token).status for client in pair] == [502, 502]


def test_an_azure_identifier_names_one_session_on_every_daemon(pair):
    def execute(client, code):
        return client.call("POST", f"/azure/executions?{query}", {"code": code}).json()["result"]

    query = "identifier=a%26b"
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda client: execute(client, "n = globals().get('n', 0) + 1"), pair))
    assert [execute(client, "n")["executionResult"] for client in pair] == [2, 2]
    for index, client in enumerate(pair):
        form = f'--end\r\nContent-Disposition: form-data; name="file"; filename="{index}"\r\n\r\nhi\r\n--end--\r\n'
        kind = {"Content-Type": "multipart/form-data; boundary=end"}
        assert client.call("POST", f"/azure/files?{query}", form.encode(), **kind).status == 200
        assert pair[1 - index].call("GET", f"/azure/files/{index}/content?{query}").body == b"hi"
    assert pair[0].call("DELETE", f"/azure/session?{query}").status == 204
    assert [client.call("GET", f"/azure/session?{query}").status for client in pair] == [404, 404]


@contextlib.contextmanager
def load():
    """Four clients of the Service, of which two keep their connection. Gives the count of each outcome."""
    outcomes, done, address = collections.Counter(), threading.Event(), service_address()

    def work(seed):
        numbers = random.Random(seed)
        client = Remote(address)
        while not done.wait(0.05):
            number = numbers.randrange(10**9)
            answer = client.try_run(f"print({number})")
            if seed % 2:
                client.close()
            result = answer.json()
            if answer.status == 200 and result["status"] == "ok":
                assert result["output"] == f"{number}\n"
            outcomes[result.get("error") or result.get("detail") or result["status"]] += 1

    with ThreadPoolExecutor() as pool:
        workers = [pool.submit(work, seed) for seed in range(4)]
        try:
            yield outcomes
        finally:
            done.set()
        for worker in workers:
            worker.result()


def more_runs(outcomes):
    enough = outcomes["ok"] + 50
    wait_for(lambda: outcomes["ok"] > enough, "more runs")


def test_the_cron_job_rotates_every_daemon_with_no_failed_request(pair):
    def generations():
        return [client.status()["profiles"][0]["generation"] for client in pair]

    assert get("cronjob", "sandpool-rotate")["spec"]["schedule"] == "0 3 * * *"
    before, old = generations(), {name for client in pair for name in client.sandboxes("idle")}
    with load() as outcomes:
        more_runs(outcomes)
        kubectl("create", "job", "now", "--from=cronjob/sandpool-rotate")
        kubectl("wait", "--for=condition=complete", "job/now", f"--timeout={2 * PATIENCE}s")
        more_runs(outcomes)
    assert list(outcomes) == ["ok"]
    for client in pair:
        client.close()
    assert generations() == [each + 1 for each in before]
    wait_for(lambda: old.isdisjoint(pods("sandpool.role")), "the old pods to go")


def test_pods_deleted_under_load_give_right_results_or_clean_errors():
    numbers = random.Random(1)
    with load() as outcomes:
        for _ in range(6):
            more_runs(outcomes)
            name = numbers.choice(sorted(pods("sandpool.role=sandbox")))
            kubectl("delete", "pod", name, "--ignore-not-found")
        more_runs(outcomes)
    assert [each for each in outcomes if each != "ok" and "was lost" not in each] == []


def test_a_rollout_fails_no_request_and_leaves_no_pod():
    old = set(pods("sandpool.role")) | set(ready_daemons())
    with load() as outcomes:
        kubectl("rollout", "restart", "deployment/sandpool")
        wait_for(lambda: old.isdisjoint(pods("")), "the old pods to go", 3 * PATIENCE)
        more_runs(outcomes)
    assert list(outcomes) == ["ok"]


def test_pods_do_not_outlive_a_daemon_that_is_killed(pair):
    name = next(iter(ready_daemons()))
    session = pair[0].open()
    own = {each for each, pod in pods("sandpool.role").items() if pod["metadata"]["ownerReferences"][0]["name"] == name}
    assert own
    container = pods(DAEMONS)[name]["status"]["containerStatuses"][0]["containerID"].removeprefix("containerd://")
    subprocess.run(["ctr", "-n", "k8s.io", "tasks", "pause", container], check=True)
    assert pair[1].call("GET", "/azure/session?identifier=any").status == 503
    kubectl("delete", "pod", name, "--force")
    wait_for(lambda: own.isdisjoint(pods("sandpool.role")), "its pods to go")
    subprocess.run(["ctr", "-n", "k8s.io", "tasks", "resume", container], capture_output=True)
    pair[1].close()
    wait_for(lambda: pair[1].try_run("1", session=session).status == 404, "the session to be unknown")
    ready_daemons()


def test_daemons_relay_over_tls(tmp_path):
    """It leaves them speaking TLS, so it comes last."""
    certificate, key = tmp_path / "tls.crt", tmp_path / "tls.key"
    new = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj"]
    run = {"check": True, "capture_output": True, "cwd": tmp_path}
    subprocess.run([*new, "/CN=authority", "-out", "ca.pem", "-keyout", "ca.key"], **run)
    subprocess.run(
        [*new, "/CN=sandpool", "-out", certificate, "-keyout", key, "-CA", "ca.pem", "-CAkey", "ca.key"], **run
    )
    certificate.write_text(certificate.read_text() + (tmp_path / "ca.pem").read_text())
    kubectl("create", "secret", "tls", "tls", f"--cert={certificate}", f"--key={key}")
    probe = {"httpGet": {"scheme": "HTTPS"}}
    container = {"name": "sandpool", "readinessProbe": probe, "livenessProbe": probe}
    container["args"] = ["--set", "server: {tls: {certificate: /tls/tls.crt, key: /tls/tls.key}}"]
    container["volumeMounts"] = [{"name": "tls", "mountPath": "/tls"}]
    spec = {"containers": [container], "volumes": [{"name": "tls", "secret": {"secretName": "tls"}}]}
    old = set(ready_daemons())
    kubectl("patch", "deployment", "sandpool", "-p", json.dumps({"spec": {"template": {"spec": spec}}}))
    wait_for(lambda: old.isdisjoint(pods(DAEMONS)), "the old daemons to go", 3 * PATIENCE)

    clients = [Remote(address, TOKEN) for address in ready_daemons().values()]
    trust = ssl.create_default_context(cafile=tmp_path / "ca.pem")
    trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
    for client in clients:
        client.connect()
        client.sock = trust.wrap_socket(client.sock, server_hostname="sandpool")
    assert succeeded(clients[1].run("print(1)", session=clients[0].open())) == "1\n"
