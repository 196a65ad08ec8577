"""The Python package as it was released, unchanged, on today's daemon."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from daemon import serving
from harness import EXECUTOR, PATIENCE, ROOT

RELEASE = "adf4f18"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    archive = subprocess.run(["git", "archive", RELEASE, "python"], cwd=ROOT, capture_output=True)
    assert archive.returncode == 0, f"this test needs a clone that has {RELEASE}: {archive.stderr.decode()}"
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(folder, filter="data")
    return folder / "python"


@pytest.fixture(scope="module")
def daemon():
    engine = os.environ.get("DOCKER_HOST", "/var/run/docker.sock").removeprefix("unix://")
    with serving(engine, image=EXECUTOR, pool={"min": 1, "max": 3}, python={"preload": []}) as running:
        yield running


@pytest.mark.parametrize("use", ["runs", "files", "variables", "errors", "with_asyncio", "shared_folder"])
def test_the_released_package(released, daemon, use, tmp_path):
    env = {"PYTHONPATH": str(released), "SANDPOOL_URL": f"unix:{daemon.socket}"}
    # -S hides site-packages, where today's package is.
    argv = [sys.executable, "-S", Path(__file__).with_name("python_user.py"), use]
    done = subprocess.run(argv, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, done.stdout) == (0, f"{released}/sandpool/__init__.py\n"), done.stderr
