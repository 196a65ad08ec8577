"""The cases, and forks and cells beside a plain interpreter, on each Python that tests/pythons/install provides.

Each is mounted into the executor image, ahead of the image's own on PATH.
"""

import base64
import os

import pytest
from cases import CASES
from conftest import docker  # noqa: F401 (a fixture)
from daemon import serving
from harness import BUILD, succeeded
from test_fast_python import EVERY, MODULES, holds_that_teardown_is_skipped, outcome

VERSIONS = [pytest.param(each, marks=pytest.mark.xdist_group(each)) for each in os.environ["PYTHONS"].split()]
PYTHON_CASES = {name: case for name, case in CASES.items() if "py" in case.reply.lower()}

# A cell has no file and no exit, and the interpreter has its own frames and modules.
ONLY_FOR_SCRIPTS = {
    *(
        "main module",
        "duties at exit",
        "finaliser and atexit",
        "bare await",
        "written module",
        "exit in a hook",
        "error in a hook",
    ),
    *("main", "argv and path", "modules", "descriptors", "stack", "recursion", "inspect", "argparse", "interrupt"),
    *("atexit", "threads", "executor", "excepthook", "finaliser", "generator", "temporary folder", "c stdio"),
    *("unflushed", "unclosed gzip", "file on a module", "stdout to a file", "stdout cannot be flushed"),
    *("exit in excepthook", "exit with no names", "exit after the file ran again", "streams"),
}


def in_cells(table):
    kept = {name: each for name, each in table.items() if name.removesuffix(", preloaded") not in ONLY_FOR_SCRIPTS}
    return pytest.mark.parametrize("given", kept.values(), ids=kept)


@pytest.fixture(scope="module", params=VERSIONS)
def version(request):
    return request.param


@pytest.fixture(scope="module")
def client(docker, version):  # noqa: F811
    python = {
        "mounts": [{"source": str(BUILD.resolve() / "tools/pythons" / version), "path": "/opt/python"}],
        "env": {"PATH": "/opt/python/bin:/usr/bin:/bin"},
        "pool": {"min": 1},
    }
    plain = {"plain": python | {"python": {"fork_server": False}}}
    with serving(docker.socket, others=plain, **python) as daemon:
        yield daemon.client()


@pytest.fixture
def session(client):
    opened = client.open(stateful=True, profile="plain")
    yield opened
    client.end(opened)


def test_it_is_that_python_and_both_fork_servers_pass_their_trial(client, version):
    code = "import sys; print('%d.%d' % sys.version_info[:2] + sys.abiflags)"
    assert {succeeded(client.run(code, profile=profile)) for profile in ("default", "plain")} == {f"{version}\n"}
    status = client.status()
    servers = {each["fork_server"] for each in status["sandboxes"] if each["profile"] == "default"} - {None}
    assert (servers, status["profiles"][0]["warning"]) == ({"preloaded"}, None)
    holds_that_teardown_is_skipped(client, version != "3.9")


@pytest.mark.parametrize("case", PYTHON_CASES.values(), ids=PYTHON_CASES)
def test_case_warm(client, case):
    case.check(client.reply(case))


@in_cells(PYTHON_CASES)
def test_case_as_a_cell(client, session, given):
    given.check(client.reply(given, session))


@pytest.mark.parametrize("code", EVERY.values(), ids=EVERY)
def test_a_fork_and_a_plain_interpreter_agree(client, version, code):
    forked, plain = (list(outcome(client, code, profile, MODULES)) for profile in ("default", "plain"))
    if version.endswith("t") and "GzipFile" in code:
        # That collector finalises a cycle in the order of its addresses, and which member then complains varies.
        forked[2], plain[2] = bool(forked[2]), bool(plain[2])
    assert forked == plain


@in_cells(EVERY)
def test_a_cell_and_a_plain_interpreter_agree(client, session, given):
    files = [{"path": path, "base64": base64.b64encode(text.encode()).decode()} for path, text in MODULES.items()]
    cell = client.run(given, session=session, files=files, stdin="one\ntwo\n")
    assert (cell["exit_code"], cell["blocks"][0]["stdout"]) == outcome(client, given, "plain", MODULES)[:2]


def test_a_cell_may_still_choose_a_start_method(client, session):
    code = "import multiprocessing as m\nm.set_start_method('spawn')\nwith m.Pool(1) as p: print(p.map(abs, [-1]))"
    assert succeeded(client.run(f"{code}\nprint(m.get_start_method())", session=session)) == "[1]\nspawn\n"
