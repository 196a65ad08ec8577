import contextlib
import json

import pytest
from cluster import Remote, account_kubeconfig, deploy, engine_settings, outside_daemon, ready_daemons
from harness import Engine, Sandpool


@pytest.fixture(scope="session", autouse=True)
def _deployed():
    deploy()


@pytest.fixture
def kubeconfig(tmp_path):
    path = tmp_path / "kubeconfig"
    path.write_text(json.dumps(account_kubeconfig()))
    return path


class OnKubernetes(Sandpool):
    def __init__(self, folder, kubeconfig):
        self.kubeconfig = kubeconfig
        super().__init__(Engine("none", "/absent"), folder)

    def configure(self, settings=None, **profile):
        super().configure(engine=engine_settings(self.kubeconfig, **settings or {}) | {"pull": "missing"}, **profile)


@pytest.fixture
def command(tmp_path, kubeconfig):
    return OnKubernetes(tmp_path, kubeconfig)


@pytest.fixture
def serve(kubeconfig):
    with contextlib.ExitStack() as stack:
        quick = {"python": {"preload": []}}
        yield lambda **config: stack.enter_context(outside_daemon(kubeconfig, **quick | config))


@pytest.fixture
def pair():
    """A client of each deployed daemon."""
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(contextlib.closing(Remote(address))) for address in ready_daemons().values()]
