import collections
import contextlib
import json
import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from daemon import serving
from harness import BUILD, BUSYBOX, ENGINES, Engine, Sandpool, background, free_port, listens, wait_for
from proxy import Proxy

FEW_BUT_LONG = [
    "test_e2b",
    "test_store",
    "test_durable",
    "test_places",
    "test_soak",
    "test_durable_model",
    "test_library",
]

# What these files test happens in sandpool and its warden, so only `make test-long` repeats them on a second engine.
ALIKE_ON_EACH_ENGINE = {
    *("test_api", "test_durable", "test_files", "test_interfaces", "test_output", "test_processes"),
    *("test_programs", "test_replies", "test_stateful", "test_workspace"),
}


def pytest_itemcollected(item):
    given = item.callspec.params.values() if hasattr(item, "callspec") else ()
    if item.path.stem in ALIKE_ON_EACH_ENGINE and any(value in ENGINES[1:] for value in given):
        item.add_marker(pytest.mark.long)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """The longest files start first, so that no worker is left to finish one alone."""
    sizes = collections.Counter(item.path.stem for item in items)
    sizes.update({name: len(items) * rank for rank, name in enumerate(reversed(FEW_BUT_LONG), 1)})
    items.sort(key=lambda item: (-sizes[item.path.stem], item.path))


def provide(engine):
    """A missing engine fails here, and with it every test that needs it."""
    engine.import_busybox(BUSYBOX)
    yield engine
    for container in engine.own_containers():
        engine.cli("rm", "-f", container)
    engine.cli("rmi", BUSYBOX)


@pytest.fixture(scope="session")
def docker():
    yield from provide(Engine("docker", os.environ.get("DOCKER_HOST", "/var/run/docker.sock").removeprefix("unix://")))


@pytest.fixture(scope="session")
def podman():
    with tempfile.TemporaryDirectory() as folder:
        socket, registries = Path(folder, "podman.sock"), Path(folder, "registries.conf")
        registries.write_text('[[registry]]\nlocation = "127.0.0.1"\ninsecure = true\n')
        env = os.environ | {"CONTAINERS_REGISTRIES_CONF": str(registries)}
        with background(["podman", "system", "service", "--time=0", f"unix://{socket}"], env=env, cwd=folder):
            wait_for(lambda: listens(socket), "Podman's service")
            yield from provide(Engine("podman", str(socket)))


@pytest.fixture(params=ENGINES)
def engine(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def sandpool(engine, tmp_path):
    """For tests that run once on each engine. None may leave a container behind."""
    yield Sandpool(engine, tmp_path)
    assert engine.own_containers() == []


@pytest.fixture
def once(request, tmp_path):
    """For tests in which the engine makes no difference."""
    engine = request.getfixturevalue(ENGINES[0])
    yield Sandpool(engine, tmp_path)
    assert engine.own_containers() == []


@pytest.fixture
def interpose():
    """Puts a proxy between a command and its real engine."""
    proxies = []

    def start(command, **hooks):
        proxies.append(Proxy(command.engine.socket, **hooks))
        command.env["DOCKER_HOST"] = proxies[-1].address
        return proxies[-1]

    yield start
    for proxy in proxies:
        proxy.close()


@pytest.fixture
def registry(tmp_path):
    port = free_port()
    config = {"version": "0.1", "storage": {"inmemory": {}}, "http": {"addr": f"127.0.0.1:{port}"}}
    (tmp_path / "registry.yml").write_text(json.dumps(config))
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with background([BUILD / "tools/docker-registry", "serve", tmp_path / "registry.yml"], **quiet):
        wait_for(lambda: listens(("127.0.0.1", port)), "the registry")
        yield f"127.0.0.1:{port}"


@pytest.fixture
def serve(docker):
    """Starts a daemon on the busybox image, and holds that it leaves no container."""
    with contextlib.ExitStack() as stack:
        yield lambda **config: stack.enter_context(serving(docker.socket, **{"image": BUSYBOX} | config))
    assert docker.own_containers() == []


@pytest.fixture
def private(docker, tmp_path, monkeypatch):
    """The surroundings of a program that starts a private daemon. Gives its audit log."""
    (tmp_path / "sandpool.yaml").write_text("{engine: {pull: never}, profiles: {default: {python: {preload: []}}}}")
    monkeypatch.setenv("SANDPOOL_CONFIG", str(tmp_path / "sandpool.yaml"))
    monkeypatch.setenv("SANDPOOL_STATE_DIR", str(tmp_path / "state"))
    monkeypatch.delenv("SANDPOOL_URL", raising=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "state/audit.jsonl"
