"""Runs the suites of tests/e2b, each in the environment that has its clients."""

import subprocess

import pytest
from harness import ROOT

SUITES = {
    "e2b": ["test_sandboxes.py", "test_commands.py", "test_files.py", "test_interpreter.py", "test_wire.py", "test_frameworks.py"],
    "e2b-older": ["test_sandboxes.py", "test_commands.py", "test_openai_agents.py"],
}  # fmt: skip


@pytest.mark.parametrize("environment", SUITES)
def test_with_real_clients(environment):
    files = [f"tests/e2b/{name}" for name in SUITES[environment]]
    done = subprocess.run([ROOT / f".venv/{environment}/bin/pytest", *files], cwd=ROOT, text=True, capture_output=True)
    assert (done.returncode, "skipped" in done.stdout.splitlines()[-1]) == (0, False), done.stdout[-20000:] + done.stderr


def test_every_suite_is_run():
    assert {path.name for path in ROOT.glob("tests/e2b/test_*.py")} == set().union(*SUITES.values())
