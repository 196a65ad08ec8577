"""The command line's flags, and the library as another program sees it."""

import re
import subprocess

import pytest
from harness import BUILD, BUSYBOX, ROOT, refused, succeeded


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--frobnicate"], "unknown option '--frobnicate'"),
        (["--timeout"], "a value must follow '--timeout'"),
        (["--timeout", "soon"], "'soon' is not a time"),
        (["--timeout", "0"], "at least a millisecond"),
        (["--timeout", "601"], "above the 10 min"),
        (["--timeout", "31", "--profile", "strict"], "above the 30 s"),
        (["--profile", "lax"], "default, strict"),
        (["--lang", "cobol"], "python, bash, sh, javascript"),
        (["--default-lang", "cobol"], "unknown language 'cobol'"),
        (["--image", "a b?c"], "not an image reference"),
        (["--config", "absent.yaml"], "absent.yaml: No such file"),
        (["--stdin", "-"], "cannot both come from stdin"),
        (["absent.md"], "absent.md: No such file"),
        (["."], "Is a directory"),
        (["a.md", "b.md"], "one input"),
        (["/dev/zero"], "larger than 16 MiB"),
    ],
)
def test_a_bad_flag(once, flags, cause):
    refused(once.run("```sh\necho ran\n```\n", *flags), cause)
    done = once.raw("run", *flags, stdin=b"```sh\necho ran\n```\n")
    assert (done.returncode, done.stdout, done.stderr.count(b"\n")) == (125, b"", 1)


def test_help_and_version(once):
    assert b"run " in once.raw("--help").stdout
    assert b"--default-lang NAME" in once.raw("run", "--help").stdout
    assert re.fullmatch(rb"sandpool \d+\.\d+\.\d+\n", once.raw("--version").stdout)
    assert once.raw("rnu").returncode == once.raw().returncode == 125


def test_a_flag_beats_the_environment_which_beats_the_file(once):
    once.configure(image="from-file")
    refused(once.bash("id"), "from-file")
    once.env["SANDPOOL_IMAGE"] = "from-environment"
    refused(once.bash("id"), "from-environment")
    assert succeeded(once.sh("echo ran", image=BUSYBOX)) == "ran\n"


def test_the_users_config_is_found_and_its_errors_name_the_place(once):
    del once.env["SANDPOOL_CONFIG"]
    once.env["HOME"] = str(once.folder)
    config = once.folder / ".config/sandpool/sandpool.yaml"
    config.parent.mkdir(parents=True)
    config.write_text("profiles:\n  default:\n    limits:\n      memroy: 1g\n")
    refused(once.sh("id"), f"{config}:4: unknown key 'memroy'; the nearest is 'memory'")


def test_the_sample_reply(sandpool):
    done = sandpool.raw("run", ROOT / "examples/reply.md", "--out", "out")
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"Mar    160    105   125    390\nran as user 10001 in /workspace" in done.stdout
    assert (sandpool.folder / "out/revenue.png").stat().st_size > 0


def test_the_example_builds_with_pkg_config_and_runs(sandpool):
    env = sandpool.env | {"PKG_CONFIG_PATH": str(BUILD), "LD_LIBRARY_PATH": str(BUILD)}
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "sandpool"], env=env, text=True).split()
    program = sandpool.folder / "example"
    subprocess.run(
        ["cc", "-std=c99", "-pedantic", "-Werror", ROOT / "examples/run_reply.c", *flags, "-o", program], check=True
    )
    assert subprocess.check_output([program], env=env, text=True) == "status: ok\ntotal: 42\ntotal.txt holds 42\n"


def symbols(kind):
    listing = subprocess.check_output(["nm", "-D", kind, BUILD / "libsandpool.so"], text=True)
    return {line.split()[-1].split("@")[0] for line in listing.splitlines()}


def test_the_library_exports_what_its_headers_declare():
    headers = "".join(header.read_text() for header in (ROOT / "include/sandpool").iterdir())
    declared = {name for name in re.findall(r"(sandpool_\w+)\(", headers) if not name.endswith("_fn")}
    assert symbols("--defined-only") - {"SANDPOOL_0"} == declared


def test_the_library_neither_prints_nor_exits():
    banned = {"exit", "_exit", "abort", "stdout", "stderr", "printf", "__printf_chk", "puts", "perror", "sigaction"}
    assert symbols("--undefined-only") & banned == set()
