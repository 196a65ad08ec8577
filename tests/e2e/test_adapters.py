"""The adapters under the real frameworks, and the examples."""

import asyncio
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from autogen.coding import CodeBlock as ClassicBlock
from autogen.coding import CodeExecutor as ClassicExecutor
from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock, CodeExecutor, with_requirements
from harness import BUSYBOX, PATIENCE, ROOT, records, wait_for

from sandpool import classic
from sandpool.autogen import SandpoolCodeExecutor


def run(executor, *blocks, token=None):
    """Each call has an event loop of its own, as in a program that calls asyncio.run more than once."""
    result = asyncio.run(
        executor.execute_code_blocks(
            [CodeBlock(code, language) for language, code in blocks], token or CancellationToken()
        )
    )
    run.code_file = result.code_file
    return result.exit_code, result.output


@pytest.fixture
def make(private):
    made = []
    yield lambda **settings: made.append(SandpoolCodeExecutor(**{"work_dir": "work"} | settings)) or made[-1]
    for executor in made:
        asyncio.run(executor.stop())


def test_results_and_texts_are_those_of_autogens_own(make):
    executor = make(timeout=5, memory_limit="64m")
    assert run(executor, ("Python", "print(1)"), ("shell", "echo 2; exit 3"), ("py", "print(4)")) == (3, "1\n2\n")
    assert (Path(run.code_file).read_text(), Path(run.code_file).suffix) == ("print(1)", ".python")
    assert run(executor, ("bash", "ls; echo so far; sleep 600")) == (124, "so far\n\n Timeout")
    assert run(executor, ("python", "# filename: ../a.py\nprint(1)")) == (1, "Filename is not in the workspace")
    named = executor.work_dir / "a.py"
    assert (run(executor, ("python", f"# filename: {named}\nprint(1)")), run.code_file, named.exists()) == (
        (0, "1\n"),
        str(named),
        True,
    )
    for code, exit_code, words in [
        ("x = b'x' * (99 << 20)", 137, "limit of 64 MiB"),
        ("import os; os.system('rm -rf /')", 126, "remove_root"),
    ]:
        result = run(executor, ("python", code))
        assert (result[0], words in result[1]) == (exit_code, True)
    for blocks, words in [([], "No code blocks to execute."), ([("cobol", "")], "Unsupported language: cobol")]:
        with pytest.raises(ValueError, match=words):
            run(executor, *blocks)


def test_cancel_and_restart_keep_the_files(make, private):
    executor, token = make(stateful=True), CancellationToken()
    assert run(executor, ("python", "x = 1; open('kept', 'w').close()")) == (0, "")
    started = lambda: len(records(private, event="start")) == 2  # noqa: E731
    threading.Thread(target=lambda: (wait_for(started, "the run"), token.cancel())).start()
    assert run(executor, ("python", "import time; time.sleep(600)"), token=token) == (
        1,
        "Code execution was cancelled.",
    )
    assert run(executor, ("python", "x = 2"), token=token) == (1, "Code execution was cancelled.")
    assert run(executor, ("python", "x")) == (0, "1\n")
    name = run(executor, ("python", "import matplotlib.pyplot as p; p.plot([1]); p.show()"))[1].split()[-1]
    assert (executor.work_dir / name).read_bytes()[:4] == b"\x89PNG"
    (executor.work_dir / name).unlink()
    asyncio.run(executor.restart())
    assert run(executor, ("python", "'x' in globals()"), ("sh", "ls")) == (0, "kept\nFalse\n")


def test_work_dir_is_shared_both_ways_and_nothing_leaves_it(make, docker):
    executor = make(image=BUSYBOX)
    work, outside = executor.work_dir, Path("outside").absolute()
    outside.mkdir()
    (outside / "secret").write_text("old")
    (work / "folder").symlink_to(outside)
    (work / "file").symlink_to(outside / "secret")
    for name in ("edited", "removed here", "removed there"):
        (work / name).write_text("1")
    assert run(executor, ("sh", "ls; mkdir -p a/b; echo 1 >a/b/c")) == (0, "edited\nremoved here\nremoved there\n")
    (work / "edited").write_text("2")
    (work / "removed here").unlink()
    assert run(executor, ("sh", "rm removed*")) == (0, "")
    code, text = run(
        executor,
        ("sh", "cat edited removed\\ h*; mkdir folder; echo new >folder/secret; echo new >file"),
    )
    assert (code, text[0], "folder/secret was not copied" in text, (work / "removed there").exists()) == (
        0,
        "2",
        True,
        False,
    )
    assert [(each).read_text() for each in (outside / "secret", work / "file", work / "a/b/c")] == [
        "old",
        "new\n",
        "1\n",
    ]
    docker.cli("rm", "-f", *docker.own_containers(), check=False)
    assert run(executor, ("sh", "cat a/b/c")) == (0, "1\n")


def test_copying_back_loses_nothing(make):
    executor = make(image=BUSYBOX)
    work = executor.work_dir
    (work / "folder").mkdir()
    (work / "link").symlink_to("folder")
    for name in ("caf\udce9", "folder/a", "moved", "private"):
        (work / name).write_text("1")
    (work / "private").chmod(0o600)
    assert run(executor, ("sh", "mv folder/a a; rmdir folder; mv a folder; echo 2 >>private")) == (0, "")
    assert ((work / "folder").read_text(), (work / "private").stat().st_mode & 0o777) == ("1", 0o600)
    assert "link/moved was not copied" in run(executor, ("sh", "mkdir link; mv moved link"))[1]
    assert [(work / name).read_text() for name in ("caf\udce9", "moved")] == ["1", "1"]


@with_requirements(["pandas"], ["pandas"])
def total(values):
    return pandas.Series(values).sum()  # noqa: F821


@with_requirements(["absent-package>=1"])
def hopeless():
    pass


def test_functions_and_serialisation(make):
    executor = make(functions=[total], functions_module="helpers", cpu_limit=0.5, timeout=700)
    assert run(executor, ("python", "from helpers import total; print(total([1, 2]))")) == (0, "3\n")
    with pytest.raises(ValueError, match="absent-package"):
        run(make(functions=[hopeless]), ("python", "1"))
    loaded = CodeExecutor.load_component(executor.dump_component())
    assert (type(loaded), loaded.timeout, loaded.dump_component()) == (
        SandpoolCodeExecutor,
        700,
        executor.dump_component(),
    )
    assert "secret" not in make(url="http://127.0.0.1:1", token="secret").dump_component().model_dump_json()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"cap_add": ["NET_ADMIN"]}, "no capabilities"),
        ({"network_mode": "bridge"}, "no network"),
        ({"extra_hosts": {"a": "127.0.0.1"}}, "no network"),
        ({"extra_volumes": {"/a": {"bind": "/b", "mode": "rw"}}}, "'ro'"),
        ({"url": "unix:/absent", "memory_limit": "1g"}, "its own config"),
        ({"memory": "1g"}, "memory_limit"),
        ({"timeout": 0}, "Timeout must be"),
    ],
)
def test_what_cannot_be_honoured_raises(make, settings, words):
    make(network_mode="none", auto_remove=True, extra_hosts=None)
    with pytest.raises((ValueError, TypeError), match=words):
        make(**settings)


def test_the_classic_executor(private):
    with classic.SandpoolCodeExecutor(
        image=BUSYBOX, timeout=3, work_dir="work", execution_policies={"python": False}
    ) as executor:

        def execute(*blocks):
            result = executor.execute_code_blocks(
                [ClassicBlock(language=language, code=code) for language, code in blocks]
            )
            return result.exit_code, result.output

        assert isinstance(executor, ClassicExecutor)
        assert execute(("py", "# filename: a.py\n1"), ("sh", "ls")) == (
            0,
            f"Code saved to {executor.work_dir}/a.py\na.py\n",
        )
        assert execute(("cobol", "1")) == (1, "Unsupported language cobol\n")
        executor.restart()
        assert execute(("sh", "sleep 600")) == (124, "\nTimeout")


def example(name, python=sys.executable):
    done = subprocess.run([python, ROOT / "examples" / name], capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_whole_conversation(private):
    said = example("autogen_conversation.py")
    assert said.index("KeyError: 'Amount'") < said.index("runner: mean 30.0, median 20.0")
    assert Path("coding/analysis_report.txt").read_text() == "mean 30.0, median 20.0"


@pytest.mark.parametrize(
    "python", [sys.executable, ROOT / ".venv/older/bin/python"], ids=["AG2 Classic", "AutoGen 0.2"]
)
def test_the_classic_example(private, python):
    assert "exitcode: 0 (execution succeeded)\nCode output: 1024" in example("classic_agent.py", python)


def test_the_ag2_example(private):
    assert example("ag2_agent.py") == "It is in answer.txt. 1024\n"


def test_delete_tmp_files_also_removes_what_an_earlier_run_of_the_code_left(make):
    good, failing, other = ("python", "print(1)"), ("sh", "exit 3"), ("python", "print(2)")
    keeping, deleting = make(), make(delete_tmp_files=True)
    assert run(keeping, good, failing) == (3, "1\n")
    assert run(keeping, other) == (0, "2\n")
    others_file = Path(run.code_file)
    assert len(list(keeping.work_dir.iterdir())) == 3
    assert run(deleting, ("python", "print(0)"), good, failing) == (3, "0\n1\n")
    assert (Path(run.code_file).exists(), list(deleting.work_dir.iterdir())) == (False, [others_file])
