import pytest
from guest import DOCKER
from harness import BUSYBOX, Engine
from test_rootless import as_root


@pytest.fixture
def docker():
    DOCKER.import_busybox(BUSYBOX)
    yield DOCKER
    assert DOCKER.own_containers() == []


@pytest.fixture
def podman():
    as_root("systemctl", "start", "podman.socket")
    engine = Engine("podman", "/run/podman/podman.sock")
    engine.import_busybox(BUSYBOX)
    yield engine
    assert engine.own_containers() == []
