"""The cluster of with-cluster, and the shipped manifests on it."""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
from pathlib import Path

from daemon import Client, Daemon
from harness import PATIENCE, PROGRAM, ROOT, wait_for

assert "CLUSTER" in os.environ, "run this with 'make test-kubernetes'"

FOLDER = Path(os.environ["CLUSTER"])
REGISTRY = "127.0.0.1:5000"
EXECUTOR, WARDEN = f"{REGISTRY}/sandpool-executor:latest", f"{REGISTRY}/sandpool-daemon:latest"
TOKEN = "a-token-for-these-tests"
DAEMONS = "app.kubernetes.io/name=sandpool"


def kubectl(*args, stdin=None, check=True):
    done = subprocess.run(["kubectl", *args], input=stdin, capture_output=True, text=True, timeout=3 * PATIENCE)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def get(*args):
    return json.loads(kubectl("get", *args, "-o", "json"))


def pods(selector):
    return {pod["metadata"]["name"]: pod for pod in get("pods", "-l", selector)["items"]}


def apply_manifests():
    """As shipped, but for the registry."""
    text = kubectl("kustomize", str(ROOT / "config/kubernetes")).replace("registry.example.com", REGISTRY)
    kubectl("apply", "-f", "-", stdin=text.replace("sandpool-daemon:1", "sandpool-daemon:latest"))


def deploy():
    apply_manifests()
    secret = ["create", "secret", "generic", "sandpool-token", f"--from-literal=token={TOKEN}"]
    kubectl("apply", "-f", "-", stdin=kubectl(*secret, "--dry-run=client", "-o", "json"))
    ready_daemons()


def ready_daemons():
    """Each one's name and address, once there are just two, and they are ready."""

    def ready():
        found = pods(DAEMONS)
        fit = [name for name, pod in found.items() if "deletionTimestamp" not in pod["metadata"]]
        fit = [name for name in fit if found[name]["status"].get("containerStatuses", [{}])[0].get("ready")]
        return len(found) == len(fit) == 2 and {name: found[name]["status"]["podIP"] for name in fit}

    return wait_for(ready, "two daemons")


def service_address():
    return get("service", "sandpool")["spec"]["clusterIP"]


class Remote(Client):
    def __init__(self, address, token=TOKEN):
        super().__init__(address, token=token)

    def connect(self):
        self.sock = socket.create_connection((self.path, 8750), PATIENCE)
        self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def account_kubeconfig():
    """With no more rights than the shipped role."""
    config = json.loads((FOLDER / "kubeconfig").read_text())
    config["users"][0]["user"] = {"token": kubectl("create", "token", "sandpool").strip()}
    return config


def engine_settings(kubeconfig, **settings):
    kubernetes = {"kubeconfig": str(kubeconfig), "image": EXECUTOR, "warden_image": WARDEN} | settings
    return {"backend": "kubernetes", "kubernetes": kubernetes}


@contextlib.contextmanager
def outside_daemon(kubeconfig, binary=PROGRAM, settings=None, **profile):
    """On the node, and so with the sanitizers that the image's program lacks."""
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon("/absent", folder, binary)
        daemon.configure(sections={"engine": engine_settings(kubeconfig, **settings or {})}, **profile)
        with daemon.running():
            yield daemon
