"""One daemon for a whole run. Both of the clients' URLs lead to it, so that none calls E2B's own hosts."""

import hashlib
import importlib.util
import json
import os
import subprocess
import tempfile

import pytest
from daemon import Daemon
from e2b import Sandbox
from harness import PROGRAM, free_port

IMAGE = {"image": os.environ["SANDPOOL_TEST_IMAGE"]} if "SANDPOOL_TEST_IMAGE" in os.environ else {}
LEAN = {"python": {"preload": []}}
# Only the interpreter's client has a use for the preloaded libraries, which take seconds in each new sandbox.
PRELOAD = {} if importlib.util.find_spec("e2b_code_interpreter") else LEAN
PROFILES = {
    "e2b": {"extends": "e2b", "pool": {"min": 1}} | IMAGE | PRELOAD,
    "web": {"extends": "e2b", "pool": {"min": 0}, "session": {"ports_by_host": True}} | LEAN,
    "online": {"extends": "e2b", "pool": {"min": 0}, "egress": ["127.0.0.1:9"]} | LEAN,
}


@pytest.fixture(scope="session", autouse=True)
def daemon():
    key = json.loads(subprocess.check_output([PROGRAM, "token", "--e2b", "--json"]))
    other_key = f"e2b_{'0' * 40}"
    tenants = {
        "own": {"tokens": [key["hash"]]},
        "other": {"tokens": [f"sha256:{hashlib.sha256(other_key.encode()).hexdigest()}"]},
    }
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        own = Daemon(os.environ.get("DOCKER_HOST", "/var/run/docker.sock").removeprefix("unix://"), folder)
        own.address, own.key, own.other_key = ("127.0.0.1", free_port()), key["token"], other_key
        own.url = f"http://127.0.0.1:{own.address[1]}"
        own.configure({"sandbox_domain": "boxes.test"}, PROFILES, {"tenants": tenants}, pool={"min": 0})
        for name in [name for name in os.environ if name.lower().endswith("_proxy") or name.startswith("E2B_")]:
            patch.delenv(name)
        for name, value in {"E2B_API_URL": own.url, "E2B_SANDBOX_URL": own.url, "E2B_API_KEY": own.key}.items():
            patch.setenv(name, value)
        with own.running("--listen", own.url.removeprefix("http://"), address=own.address):
            yield own


@pytest.fixture
def sandbox():
    with Sandbox.create() as made:
        yield made
