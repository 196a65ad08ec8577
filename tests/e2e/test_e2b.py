"""Runs the suites of tests/e2b, each in the environment that has its clients."""

import subprocess

import pytest
from harness import ROOT

SUITES = {
    "e2b": [
        "test_sandboxes.py",
        "test_commands.py",
        "test_files.py",
        "test_interpreter.py",
        "test_pausing.py",
        "test_wire.py",
        "test_frameworks.py",
    ],
    "e2b-older": ["test_sandboxes.py", "test_commands.py", "test_openai_agents.py"],
}


@pytest.mark.parametrize("environment", SUITES)
def test_with_real_clients(environment):
    files = [f"tests/e2b/{name}" for name in SUITES[environment]]
    done = subprocess.run(
        [ROOT / f".venv/{environment}/bin/pytest", "-rsfE", *files], cwd=ROOT, text=True, capture_output=True
    )
    assert done.returncode == 0, done.stdout[-20000:] + done.stderr
    # Pydantic AI's suite has one test for a call that its own E2B back end lacks.
    assert [line for line in done.stdout.splitlines() if "SKIPPED" in line and "SupportsRealpath" not in line] == []


def test_every_suite_is_run():
    assert {path.name for path in ROOT.glob("tests/e2b/test_*.py")} == set().union(*SUITES.values())
