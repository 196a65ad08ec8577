import subprocess

import pytest
from harness import BUILD, PATIENCE, ROOT


@pytest.mark.parametrize("target", sorted(file.stem for file in (ROOT / "tests/fuzz/targets").glob("*.c")))
def test_the_seeds_replay(target):
    seeds = list((ROOT / "tests/fuzz/seeds" / target).iterdir())
    done = subprocess.run([BUILD / f"replay-{target}", *seeds], capture_output=True, timeout=PATIENCE)
    assert (done.returncode, done.stderr) == (0, b"")
