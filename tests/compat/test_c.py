"""A C program built against the first release's headers, unchanged, runs on today's library."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
RELEASE = "adf4f18"


def git(*args):
    return subprocess.check_output(["git", "-C", ROOT, *args], text=True)


@pytest.fixture
def release(tmp_path):
    for name in git("ls-tree", "-r", "--name-only", RELEASE, "include", "examples/run_reply.c").split():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(git("show", f"{RELEASE}:{name}"))
    return tmp_path


def build(source, headers, program):
    libraries = [f"-L{BUILD}", "-lsandpool", f"-Wl,-rpath,{BUILD}"]
    subprocess.run(
        ["cc", "-std=c11", "-Wall", "-Werror", f"-I{headers}", source, *libraries, "-o", program], check=True
    )
    return program


def declarations(release):
    text = "".join(header.read_text() for header in (release / "include/sandpool").iterdir())
    return re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)


def test_its_example_runs(release):
    (release / "sandpool.yaml").write_text("engine: {pull: never}")
    env = {"SANDPOOL_CONFIG": str(release / "sandpool.yaml"), "SANDPOOL_STATE_DIR": str(release / "state")}
    env["DOCKER_HOST"] = os.environ.get("DOCKER_HOST", "unix:///var/run/docker.sock")
    program = build(release / "examples/run_reply.c", release / "include", release / "example")
    output = subprocess.check_output([program], env=env, text=True, timeout=120)
    assert output == "status: ok\ntotal: 42\ntotal.txt holds 42\n"


def test_its_functions_keep_their_types_and_are_exported(release):
    """C refuses a second declaration with another type, and the linker a name that is missing."""
    found = re.findall(r"^((?!typedef)\w[^;{(\n]*\b(sandpool_\w+)\([^;]*;)", declarations(release), re.MULTILINE)
    assert {name for _, name in found} >= {"sandpool_run", "sandpool_session_open", "sandpool_error_message"}
    lines = ["#include <sandpool/sandpool.h>", *(declaration for declaration, _ in found)]
    lines += [f"void *use_{name} = {name};" for _, name in found]
    (release / "functions.c").write_text("\n".join([*lines, "int main(void) { return 0; }"]))
    subprocess.run([build(release / "functions.c", ROOT / "include", release / "functions")], check=True)


def test_its_constants_keep_their_values(release):
    names = {name for name in re.findall(r"\bSANDPOOL_\w+", declarations(release)) if not name.endswith("_H")}
    names.remove("SANDPOOL_VERSION")
    prints = "".join(f'printf("{name} %d\\n", {name});' for name in sorted(names))
    (release / "constants.c").write_text(f"#include <sandpool/sandpool.h>\nint main(void) {{ {prints} }}")
    then, now = (
        subprocess.check_output([build(release / "constants.c", root / "include", release / "constants")], text=True)
        for root in (release, ROOT)
    )
    assert "SANDPOOL_E_BUSY -8\n" in then
    assert now == then
