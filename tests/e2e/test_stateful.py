"""A session whose Python blocks share one interpreter."""

import base64

import contract
import pytest
from daemon import serving
from harness import records, succeeded


@pytest.fixture(scope="module", params=["docker", "podman"])
def daemon(request):
    engine = request.getfixturevalue(request.param)
    with serving(engine.socket, observer=contract.check, pool={"min": 1, "max": 1}, python={"preload": []}) as running:
        yield running


@pytest.fixture
def cell(daemon):
    client = daemon.client()
    session = client.open(stateful=True)

    def run(code, language="python", **fields):
        result = client.run(code, language, session, **fields)
        return result | {"value": result["blocks"][-1].get("value")}

    run.session = session
    yield run
    client.end(session)


def test_variables_last_and_the_last_expression_comes_back(cell, daemon):
    assert cell("x = 20; print(__name__)")["output"] == "__main__\n"
    values = {
        "x + 1": "21",
        "_ * 2": "42",
        "'é'": "'é'",
        "x;": None,
        "None": None,
        "import asyncio\nawait asyncio.sleep(0, x)": "20",
    }
    assert {code: cell(code)["value"] for code in values} == values
    assert [cell("input()", stdin=text)["value"] for text in ("a\nunread", "b")] == ["'a'", "'b'"]
    cell("echo 'y = 3' >made.py", "bash")
    assert cell("import made; made.y")["value"] == "3"
    pooled = "import multiprocessing as m\ndef f(n): return n + x\nwith m.Pool(2) as p: r = p.map(f, [1])\nr"
    assert cell(pooled)["value"] == "[21]"
    busy = cell("import time\nt = time.process_time()\nwhile time.process_time() < t + 0.3: pass")
    used = [records(daemon.audit_log, event="run", id=each["id"])[0]["cpu_ms"] for each in (busy, cell("1"))]
    assert used[0] >= 300 > used[1]


def test_a_worker_that_cannot_find_its_function_gets_a_hint(cell):
    code = "import concurrent.futures as c, multiprocessing as m\nm.set_start_method('spawn')\ndef f(): pass\n"
    result = cell(code + "c.ProcessPoolExecutor(1).submit(f).result()")
    assert (result["status"], "default start method" in result["hint"]) == ("failed", True)


def test_a_failure_keeps_the_variables(cell):
    cell("x = 1")
    result = cell("def f():\n    return 1 / 0\nf()")
    assert (result["exit_code"], "return 1 / 0" in result["output"], "sandpool" in result["output"]) == (1, True, False)
    assert [cell(code)["exit_code"] for code in ("raise SystemExit(3)", "(", "import os; os.system('rm -rf /')")] == [
        3,
        1,
        126,
    ]
    assert cell("x")["value"] == "1"


def test_figures_come_back_as_png(cell):
    code = "import matplotlib.pyplot as plt\nplt.plot([1]); plt.show(); plt.close()\nplt.bar([1], [2]);"
    result = cell(code)
    images = [base64.b64decode(each) for each in result["blocks"][0]["images"]]
    assert (succeeded(result), result["output"], [each[:4] for each in images]) == ("", "", [b"\x89PNG"] * 2)
    assert images[0] != images[1]
    assert "images" not in cell("1")["blocks"][0]


@pytest.mark.parametrize(
    "code",
    [
        "import subprocess, time; kept = subprocess.Popen(['sleep', '600']); time.sleep(600)",
        "import multiprocessing as m\ndef f(x): pass\nwith m.get_context('spawn').Pool(1) as p: p.map(f, [1])",
    ],
)
def test_a_timeout_does_not_wait_for_children_that_the_cell_never_reaps(cell, code):
    cell("import multiprocessing, subprocess")
    result = cell(code, timeout=2)
    assert (result["status"], result["state_lost"], cell("6 * 7")["value"]) == ("timeout", False, "42")


def test_a_timeout_interrupts_first(cell):
    cell("x = 1")
    result = cell("import subprocess; subprocess.run('sleep 600 & wait', shell=True)", timeout=1)
    assert (result["status"], result["state_lost"], "KeyboardInterrupt" in result["output"]) == ("timeout", False, True)
    assert cell("pgrep -r S sleep", "sh")["exit_code"] == 1
    assert cell("x")["value"] == "1"


@pytest.mark.parametrize(
    ("code", "language", "status"),
    [
        ("import signal, time; signal.signal(2, signal.SIG_IGN); time.sleep(600)", "python", "timeout"),
        ("import os; os._exit(0)", "python", "ok"),
    ],
)
def test_a_lost_interpreter_is_reported_once(cell, code, language, status):
    cell("x = 1; open('kept', 'w').close()")
    result = cell(code, language, timeout=2)
    assert (result["status"], result["state_lost"], "variables and imports are lost" in result["hint"]) == (
        status,
        True,
        True,
    )
    after = cell("import os; 'x' in globals(), os.path.exists('kept')")
    assert (after["value"], after["state_lost"]) == ("(False, True)", False)


def test_no_variable_outlasts_a_restart_or_the_session(daemon):
    client = daemon.client()
    sandboxes = set()
    for _ in range(2):
        session = client.open(stateful=True)
        sandboxes.update(client.sandboxes("session"))
        for _ in range(2):
            result = client.run("print('x' in globals()); x = 1", session=session)
            assert (succeeded(result), result["state_lost"]) == ("False\n", False)
            client.call("POST", f"/v1/sessions/{session}/restart")
        client.run("x = 1", session=session)
        client.end(session)
    assert len(sandboxes) == 1


def test_the_command_line_prints_the_value_and_saves_figures(daemon):
    session = daemon.command("session", "open", "--stateful").stdout.decode().strip()
    assert daemon.command("run", "--session", session, "--lang", "python", stdin=b"2**10").stdout == b"1024\n"
    plot = b"import matplotlib.pyplot as plt; plt.plot([1]);"
    assert b"--out DIR: 1 figure" in daemon.command("run", "--session", session, "--lang", "python", stdin=plot).stderr
    daemon.command("run", "--session", session, "--lang", "python", "--out", "plots", stdin=plot)
    assert [each.read_bytes()[:4] for each in daemon.folder.glob("plots/figure-*-1.png")] == [b"\x89PNG"]
    daemon.client().end(session)
