"""Agent frameworks' own suites for a sandbox, and the examples."""

import subprocess
import sys

import e2b
import pytest
from harness import ROOT
from langchain_e2b import E2BSandbox
from langchain_tests.integration_tests import SandboxIntegrationTests
from pydantic_ai.workspaces.conformance import WorkspaceBackendSuite
from pydantic_ai_harness.e2b_sandbox import E2BSandboxBackend


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.mark.anyio
class TestLangChain(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    def sandbox(self):
        with e2b.Sandbox.create() as made:
            yield E2BSandbox(sandbox=made)


class TestPydanticAI(WorkspaceBackendSuite):
    @pytest.fixture
    def fresh_backend(self):
        made = []
        yield lambda: made.append(E2BSandboxBackend()) or made[-1]
        for each in made:
            if each.ref:
                e2b.Sandbox.kill(each.ref.id)

    @pytest.fixture
    def backend(self, fresh_backend):
        return fresh_backend()

    @pytest.fixture
    def attach_backend(self):
        return lambda ref: E2BSandboxBackend(ref=ref)

    @pytest.fixture
    def destroy_environment(self):
        return lambda backend: e2b.AsyncSandbox.kill(backend.ref.id)


def example(name, folder):
    return subprocess.check_output([sys.executable, ROOT / "examples" / name], cwd=folder, text=True)


def test_the_data_chat(tmp_path):
    assert "south    190" in example("e2b_data_chat.py", tmp_path)
    assert [each.read_bytes()[:4] for each in tmp_path.iterdir()] == [b"\x89PNG"]


def test_the_coding_agent_on_smolagents(tmp_path):
    assert example("e2b_coding_agent.py", tmp_path).splitlines()[-1] == "before: 1 failed; after: 1 passed"
