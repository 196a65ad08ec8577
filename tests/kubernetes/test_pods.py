"""The back end itself, from a kubeconfig with the shipped role."""

import base64
import json
import os
import random
import signal
import subprocess
from pathlib import Path

import pytest
from cluster import EXECUTOR, FOLDER, REGISTRY, apply_manifests, get, kubectl, pods
from harness import BUILD, fenced, paths, refused, statuses, succeeded, wait_for
from test_doctor import WALLS

NO_IP = {"ip_sockets": False}


def sandboxes():
    """Those of no deployed daemon."""
    return {name: pod for name, pod in pods("sandpool.role").items() if "ownerReferences" not in pod["metadata"]}


@pytest.fixture(autouse=True)
def _nothing_left():
    yield
    assert [name for name, pod in sandboxes().items() if "deletionTimestamp" not in pod["metadata"]] == []


def doctor(command):
    report = json.loads(command.raw("doctor", "--json", "--profile", "default").stdout)
    return {each["check"]: each for each in report["checks"]}


def test_a_reply_runs_with_no_daemon(command):
    reply = fenced(("python", "import pandas\nopen('a.txt', 'w').write('6')"), ("bash", "cat a.txt; exit 3"))
    result = command.run(reply)
    assert (statuses(result), result["exit_code"], result["output"]) == (["ok", "failed"], 3, "6")
    assert paths(result) == ["a.txt"]
    assert "/sandpool-executor@sha256:" in command.audit_log.read_text()


@pytest.mark.parametrize("profile", [{}, NO_IP | {"exec": False}])
def test_doctor_finds_every_wall(command, profile):
    command.configure(**profile)
    checks = doctor(command)
    assert [each for each in checks.values() if each["result"] != "ok"] == []
    assert checks.keys() >= set(WALLS)
    assert ("IP socket" if profile else "could not reach") in checks["network"]["detail"]
    assert checks["engine"]["detail"].startswith("Kubernetes v1.")


def test_a_node_with_no_landlock_refuses_only_a_profile_that_needs_it(command):
    name = "no-landlock"
    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": name}, "handler": name}
    kubectl("apply", "-f", "-", stdin=json.dumps(runtime))
    command.configure(runtime=name)
    # Landlock would stop the copy from running.
    assert succeeded(command.bash("cp /bin/true /dev/shm && /dev/shm/true && echo ran")) == "ran\n"
    checks = doctor(command)
    assert checks.keys() >= set(WALLS)
    assert [each for each in checks.values() if each["result"] != "ok"] == []
    command.configure(runtime=name, exec=False)
    refused(command.bash("echo ran"), "the noexec wall is missing", "Linux 5.19", "exec: true")


def test_what_a_pod_is_given(serve):
    toleration = {"key": "sandboxes", "operator": "Exists", "effect": "NoSchedule"}
    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "plain"}, "handler": "runc"}
    kubectl("apply", "-f", "-", stdin=json.dumps(runtime))
    daemon = serve(runtime="plain", node_selector={"kubernetes.io/hostname": "node"}, tolerations=[toleration])
    daemon.wait_until_warm(2)
    client = daemon.client()
    specs = [get("pod", name)["spec"] for name in client.sandboxes()]
    for spec in specs:
        assert (spec["runtimeClassName"], spec["nodeSelector"]["kubernetes.io/hostname"]) == ("plain", "node")
        assert toleration in spec["tolerations"]
        assert "@sha256:" in spec["containers"][0]["image"]
    assert len({spec["securityContext"]["runAsUser"] for spec in specs}) == len(specs)
    script = "ls /var/run/secrets; env | grep -i kube; find / -xdev -writable -type f; ls /.sandpool/closed"
    result = client.run(f"{script}; ls /dev/termination-log; echo $PATH", "bash")
    image = json.loads(subprocess.check_output(["docker", "inspect", "sandpool-executor"]))[0]
    assert f"PATH={result['blocks'][0]['stdout'].strip()}" in image["Config"]["Env"]


@pytest.mark.parametrize("build", ["sandpool-sanitized", "sandpool-threads"])
def test_bytes_pass_whole_and_stay_out_of_the_nodes_log(serve, build):
    daemon = serve(binary=BUILD / build, pool={"min": 1, "max": 3})
    client = daemon.client()
    session = client.open()
    data = random.Random(1).randbytes(24 << 20)
    assert client.call("PUT", f"/v1/sessions/{session}/files/data", data).status == 204
    assert client.call("GET", f"/v1/sessions/{session}/files/data").body == data
    assert succeeded(client.run("print('confidential' * 9)", session=session)) == "confidential" * 9 + "\n"
    name = client.status()["sessions"][0]["sandbox"]
    logs = b"".join(path.read_bytes() for path in Path("/var/log/pods").glob(f"*_{name}_*/warden/*.log*"))
    assert len(logs) > 1000
    assert b"confidential" not in logs
    assert b"sandpool warden" not in logs


def test_an_unenforced_network_policy_is_refused_unless_ip_sockets_are_denied(command):
    kubectl("delete", "networkpolicy", "sandboxes-deny-all")
    try:
        refused(command.python("print(1)"), "network wall is missing", "namespace 'sandpool'", "ip_sockets: false")
        command.configure(**NO_IP)
        result = command.python("import socket\nsocket.socketpair()\nsocket.socket()")
        assert "Address family not supported" in result["output"]
        assert "no network" in result["hint"]
    finally:
        apply_manifests()


def test_a_probe_that_nothing_could_pass_proves_nothing(command):
    spec = {"podSelector": {"matchLabels": {"sandpool.role": "scout"}}, "policyTypes": ["Ingress", "Egress"]}
    policy = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "all"}, "spec": spec}
    kubectl("apply", "-f", "-", stdin=json.dumps(policy))
    try:
        refused(command.python("print(1)"), "cannot be proved", "sandpool.role=scout")
    finally:
        kubectl("delete", "networkpolicy", "all")


@pytest.mark.parametrize(
    ("settings", "profile", "words"),
    [
        ({"start_timeout": "3s"}, {"node_selector": {"no": "where"}}, ["still pending after 3", "node affinity"]),
        ({}, {"limits": {"memory": "100g"}}, ["exceeded quota", "raise the quota"]),
        ({}, {"image": f"{REGISTRY}/absent"}, ["cannot start", "absent"]),
        ({"warden_image": f"{REGISTRY}/absent"}, {}, ["warden_image", "absent"]),
        ({"warden_image": EXECUTOR}, {}, ["warden_image", "no such file"]),
        ({}, {"runtime": "absent"}, ['RuntimeClass "absent" not found']),
        ({"namespace": "default"}, {}, ["cannot create", "grant the role"]),
        ({"peers": "a=b"}, {}, ["take that key out"]),
        ({}, {"mounts": [{"source": "/srv", "path": "/data"}]}, ["take 'mounts' out"]),
        ({}, {"user": "1000"}, ["share their pids limit"]),
    ],
)
def test_a_pod_that_cannot_start_is_a_clean_error(command, settings, profile, words):
    command.configure(settings, **profile)
    refused(command.python("print(1)"), *words)


def test_each_kind_of_credential(command, kubeconfig, tmp_path):
    config = json.loads(kubeconfig.read_text())
    token = config["users"][0]["user"]["token"]
    (tmp_path / "token").write_text(token + "\r\n")
    plugin = tmp_path / "plugin"
    plugin.write_text("""#!/bin/sh\nprintf '{"status": {"token": "%s%s"}}' "$FIRST" "$1"\n""")
    plugin.chmod(0o755)
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", "-", "-subj"]
    signer = ["-CA", FOLDER / "cert.pem", "-CAkey", FOLDER / "key.pem"]
    pem = subprocess.run([*request, "/CN=system:serviceaccount:sandpool:sandpool", *signer], capture_output=True).stdout
    data = base64.b64encode(pem).decode()
    authority = base64.b64encode((FOLDER / "cert.pem").read_bytes()).decode()
    config["clusters"][0]["cluster"] = {"server": "https://10.200.0.1:6443/", "certificate-authority-data": authority}
    command.configure(**NO_IP)

    def run_as(user):
        config["users"][0]["user"] = user
        kubeconfig.write_text(json.dumps(config))
        return command.python("print(1)")

    for user in (
        {"tokenFile": "token"},
        {"exec": {"command": "./plugin", "args": [token[9:]], "env": [{"name": "FIRST", "value": token[:9]}]}},
        {"client-certificate-data": data, "client-key-data": data},
    ):
        assert succeeded(run_as(user)) == "1\n"
    refused(run_as({"token": "wrong"}), "HTTP 401", "renew")
    refused(run_as({"exec": {"command": "false"}}), "gave no token")
    del config["clusters"][0]["cluster"]["certificate-authority-data"]
    refused(run_as({"token": token}), "cannot talk to", "certificate")


def evict(name):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    route = f"/api/v1/namespaces/sandpool/pods/{name}/eviction"
    kubectl("create", "--raw", route, "-f", "-", stdin=json.dumps(eviction))


def test_an_evicted_pod_ends_its_run_and_an_idle_one_is_replaced(serve):
    daemon = serve()
    daemon.wait_until_warm(2)
    client, watcher = daemon.client(), daemon.client()
    session = client.open()
    block = {"language": "sh", "code": "sleep 100"}
    client.request("POST", f"/v1/sessions/{session}/run", json.dumps({"blocks": [block], "timeout": 100}))
    wait_for(lambda: watcher.status()["sessions"][0]["busy"], "the run")
    before = {watcher.status()["sessions"][0]["sandbox"], *watcher.sandboxes("idle")}
    for name in before:
        evict(name)
    result = json.load(client.getresponse())
    assert result["status"] == "error"
    assert "Eviction" in result["error"] or "its pod was deleted" in result["error"]
    assert client.try_run("1", session=session).status == 410
    wait_for(lambda: before.isdisjoint(watcher.sandboxes()), "the lost ones to go")
    assert succeeded(client.run("print(1)")) == "1\n"


def test_wardens_end_with_a_killed_daemon_and_the_next_one_removes_their_pods(serve):
    daemon = serve()
    daemon.wait_until_warm(2)
    left = set(sandboxes())
    daemon.process.kill()
    wait_for(lambda: all(pod["status"]["phase"] == "Succeeded" for pod in sandboxes().values()), "the wardens to end")
    with daemon.running():
        # It listens before its sweep, and answers only after it.
        daemon.client().status()
        assert left.isdisjoint(sandboxes())


def test_a_restart_of_the_api_server_ends_sessions_and_the_pool_refills(serve):
    daemon = serve()
    daemon.wait_until_warm(2)
    client = daemon.client()
    session = client.open()
    before = set(client.sandboxes("idle", "held"))
    os.kill(int((FOLDER / "api-server.pid").read_text()), signal.SIGKILL)
    wait_for(lambda: client.status()["sessions"] == [], "the session to end")
    assert client.try_run("1", session=session).status == 410
    assert client.try_run("1").status in (200, 429, 503)
    wait_for(lambda: set(client.sandboxes("idle")) - before, "the pool to refill")
    assert succeeded(client.run("print(1)")) == "1\n"
    wait_for(lambda: before.isdisjoint(sandboxes()), "the old pods to be removed")
