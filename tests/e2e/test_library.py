"""The C library's warm pool and sessions, and its runs when memory is short. The programs are in tests/library."""

import json
import re
import subprocess

import pytest
from harness import BUILD, BUSYBOX, EXECUTOR, PATIENCE


def output_of(once, program, argument, image=BUSYBOX):
    """Holds that it ends well, which under the sanitizers also means with no leak."""
    profile = {"image": image, "pool": {"min": 0, "max": 2}}
    config = {"engine": {"pull": "never"}, "server": {"reserve": 1}, "profiles": {"default": profile}}
    (once.folder / "sandpool.yaml").write_text(json.dumps(config))
    argv = [BUILD / program, argument]
    done = subprocess.run(argv, env=once.env, cwd=once.folder, capture_output=True, text=True, timeout=5 * PATIENCE)
    assert done.returncode == 0, re.sub(r"(failing allocation \d+\n)+", r"\1", done.stderr)
    return done.stdout


@pytest.mark.parametrize(
    "part",
    ["reuse", "names", "files", "archives", "watch", "pipes", "terminal", "endings", "ports", "durable", "grading"],
)
def test_sessions(once, part):
    assert output_of(once, "library-sessions", part) == f"{part} passed\n"


def test_cells(once):
    assert output_of(once, "library-sessions", "cells", EXECUTOR) == "cells passed\n"


@pytest.mark.parametrize("where", ["warm", "session", pytest.param("cold", marks=pytest.mark.long)])
def test_each_failed_allocation_gives_an_error_or_the_right_result(once, where):
    in_a_run, in_a_refusal = map(int, output_of(once, "library-allocations", where).split())
    assert min(in_a_run, in_a_refusal) > 50
