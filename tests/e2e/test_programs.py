"""Ordinary programs behave inside the walls as they do outside, and the result says how they ended."""

import pytest
from harness import BUSYBOX, fenced, paths, refused, statuses, stderr_of, stdout_of, succeeded

PROGRAMS = {
    "main module": (
        "python",
        "import os, pickle, sys\nclass Point: pass\n"
        "print(__name__, os.path.dirname(__file__), os.path.exists(__file__), sys.path[0], sys.argv == [__file__],"
        " pickle.loads(pickle.dumps(Point)) is Point, any('sandpool' in entry for entry in sys.path))",
        "__main__ /workspace True /workspace True True False\n",
    ),
    "numpy and pandas": (
        "python",
        "import numpy, pandas\nprint((numpy.eye(300) @ numpy.full((300, 300), 2)).sum(), pandas.Series([4, 5]).sum())",
        "180000.0 9\n",
    ),
    "multiprocessing": (
        "python",
        "import multiprocessing, os\nif __name__ == '__main__':\n    for way in 'fork', 'spawn':\n"
        "        with multiprocessing.get_context(way).Pool() as pool:\n"
        "            print(pool.map(len, ['a', 'bc']), os.cpu_count())",
        "[1, 2] 1\n[1, 2] 1\n",
    ),
    "requests over loopback": (
        "python",
        "import http.server as h, requests, threading\nclass Quiet(h.SimpleHTTPRequestHandler):\n"
        "    def log_message(*_): pass\ns = h.HTTPServer(('127.0.0.1', 0), Quiet)\n"
        "threading.Thread(target=s.handle_request).start()\n"
        "print(requests.get(f'http://localhost:{s.server_port}').status_code)",
        "200\n",
    ),
    "webassembly": ("js", "console.log(new WebAssembly.Memory({initial: 2}).buffer.byteLength)", "131072\n"),
    "js module": ("js", "import os from 'os'\nconsole.log(os.EOL.length)", "1\n"),
    "js await": ("js", "const n = await 3\nconsole.log(n)", "3\n"),
    "js require": ("js", "async function f() {\nawait 1\nconsole.log(require('path').sep)\n}\nf()", "/\n"),
    "bashisms": ("shell", 'declare -A age=([cat]=3); [[ -v age[cat] ]] && cat <(echo "${age[cat]}")', "3\n"),
    "own script": ("bash", "echo -e '#!/bin/sh\\necho made' > tool; chmod +x tool; ./tool", "made\n"),
    "moves and devices": ("bash", "mkdir a b; touch a/f; ln a/f b/g; mv a b; ls b/a >/dev/stdout 2>/dev/null", "f\n"),
    "orphans": ("bash", "for _ in {1..150}; do (sleep 0.001 &); sleep 0.01; done; echo reaped", "reaped\n"),
    "signals": ("sh", "exec grep -E 'SigIgn|SigBlk' /proc/self/status", f"SigBlk:\t{0:016}\nSigIgn:\t{0:016}\n"),
    "broken pipe": ("bash", "yes | head -1", "y\n"),
}


@pytest.mark.parametrize(("language", "code", "stdout"), PROGRAMS.values(), ids=PROGRAMS)
def test_program(sandpool, language, code, stdout):
    result = sandpool.run(code, "--lang", language)
    assert (succeeded(result), stderr_of(result), result["hint"]) == (stdout, "", None)


def test_matplotlib_finds_its_font_cache(sandpool):
    code = (
        "import glob, os\nprint(len(glob.glob(os.path.expanduser('~/.cache/matplotlib/fontlist*'))))\n"
        "import matplotlib.pyplot as plt\nplt.plot([1, 3]); plt.savefig('line.png')"
    )
    result = sandpool.python(code, "--out", "out")
    assert (succeeded(result), stderr_of(result), paths(result)) == ("1\n", "", ["line.png"])
    assert (sandpool.folder / "out/line.png").read_bytes().startswith(b"\x89PNG")


def test_python_finishes_its_duties_at_exit(sandpool):
    code = (
        "import atexit, threading\nnotes = open('notes', 'w')\nnotes.write('flushed')\n"
        "atexit.register(print, 'last')\nthreading.Timer(0.1, print, ['late']).start()"
    )
    assert succeeded(sandpool.run(fenced(("python", code), ("sh", "cat notes")))) == "late\nlast\nflushed"


def test_a_traceback_shows_only_the_code(sandpool):
    result = sandpool.python("def first(items):\n    return items[0]\nfirst([])\n")
    assert (result["status"], result["exit_code"], stderr_of(result).count('File "')) == ("failed", 1, 2)
    assert "line 2, in first\n    return items[0]" in stderr_of(result)


def test_blocks_do_not_share_random_state(sandpool):
    block = ("python", "import numpy, random\nprint(random.random(), numpy.random.random())")
    assert len(set(succeeded(sandpool.run(fenced(block, block))).split())) == 4


def test_thread_counts_follow_the_cpu_cap_and_not_the_host(once):
    once.configure(limits={"cpus": 2.5})
    assert succeeded(once.python("import os; print(os.cpu_count(), os.environ['OPENBLAS_NUM_THREADS'])")) == "3 3\n"


@pytest.mark.parametrize("code", [124, 125, 130, 137])
def test_the_codes_own_exit_code_is_a_plain_failure(sandpool, code):
    result = sandpool.sh(f"exit {code}")
    assert (result["status"], result["exit_code"], result["hint"]) == ("failed", code, None)


@pytest.mark.parametrize(("name", "code"), [("SEGV", 139), ("KILL", 137)])
def test_death_by_signal(once, name, code):
    result = once.sh(f"kill -{name} $$")
    assert (result["status"], result["exit_code"]) == ("failed", code)
    assert f"signal {code - 128}" in result["hint"]


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "import time\nopen('partial', 'w')\nprint('so far')\ntime.sleep(600)"),
        ("bash", "trap '' TERM INT HUP; touch partial; echo so far; setsid sleep 600 & while :; do :; done"),
        ("bash", "touch partial; echo so far; kill -STOP $$"),
    ],
)
def test_timeout_keeps_output_and_files(sandpool, language, code):
    result = sandpool.run(fenced((language, code), ("sh", "id")), "--timeout", "2")
    assert (result["status"], result["exit_code"], statuses(result)) == ("timeout", 124, ["timeout", "not_run"])
    assert (stdout_of(result), paths(result)) == ("so far\n", ["partial"])
    assert "2 s" in result["hint"]


def test_background_processes_live_on_with_their_output_dropped(sandpool):
    start = "setsid sleep 600 &\n(until [ -e go ]; do sleep 0.01; done; seq 100000; touch done) &\necho begun"
    result = sandpool.sh(start, "touch go; until [ -e done ]; do sleep 0.01; done; killall sleep; echo served")
    assert succeeded(result) == "begun\nserved\n"


def test_a_block_starts_though_earlier_ones_took_every_pid(once):
    fill = (
        "import os, time\nif os.fork() == 0:\n    while True:\n        try:\n"
        "            if os.fork() == 0: time.sleep(600)\n        except OSError: time.sleep(0.0001)\ntime.sleep(1)"
    )
    assert succeeded(once.run(fenced(("python", fill), ("sh", "echo one"), ("sh", "echo two")))) == "one\ntwo\n"


def test_a_block_that_is_stopped_as_it_starts_still_times_out(once):
    once.configure(limits={"cpus": 2})
    stop_next = (
        "import os, time\nif os.fork() == 0:\n    while True:\n        try: os.kill(os.getpid() + 1, 19)\n"
        "        except OSError: pass\ntime.sleep(0.2)"
    )
    result = once.run(fenced(("python", stop_next), ("sh", "sleep 60")), "--timeout", "3")
    assert statuses(result) == ["ok", "timeout"]


def test_a_block_starts_though_every_disk_is_full(sandpool):
    sandpool.configure(limits={"workspace": "2m", "tmp": "1m", "shm": "1m"})
    fill = "for place in . /tmp /dev/shm; do cat /dev/zero >> $place/big; done 2>/dev/null; true"
    result = sandpool.sh(fill, fill, "chmod 0 .", "#" * 50000 + "\nrm big; echo freed")
    assert succeeded(result) == "freed\n"


def test_stdin_goes_to_the_first_block_that_runs(sandpool):
    (sandpool.folder / "in").write_bytes(b"21\n" + bytes(range(256)) * 4096)
    first = "import sys\nprint(int(sys.stdin.buffer.readline()) * 2, len(sys.stdin.buffer.read(1 << 19)))"
    result = sandpool.run(fenced(("json", "{}"), ("python", first), ("sh", "wc -c")), "--stdin", "in")
    assert succeeded(result) == "42 524288\n0\n"


HINTS = {
    "module": ("python", "import absent_module", "default", "'absent_module' is not installed"),
    "node module": ("js", "require('left-pad')", "default", "'left-pad' is not installed"),
    "command": ("bash", "absent-command", "default", "not installed"),
    "notebook": ("python", "%matplotlib inline", "default", "plain Python"),
    "stdin": ("python", "input('Name? ')", "default", "stdin"),
    "disk": ("bash", "head -c 150M /dev/zero >big || { rm big; exit 1; }", "default", "/workspace holds 128 MiB"),
    "processes": ("python", "import subprocess as s\nwhile True: s.Popen(['sleep', '60'])", "default", "64 processes"),
    "read-only": ("python", "open('/etc/notes', 'w')", "default", "read-only"),
    "open files": ("python", "held = [open('/dev/null') for _ in range(40)]", "strict", "32 files"),
    "file size": ("python", "open('f', 'wb').write(bytes(11 << 20))", "strict", "10 MiB"),
    "address space": ("python", "bytearray(220 << 20)", "strict", "200 MiB"),
}


@pytest.mark.parametrize(("language", "code", "profile", "hint"), HINTS.values(), ids=HINTS)
def test_hint(sandpool, language, code, profile, hint):
    loosened = "{engine: {pull: never}, profiles: {strict: {policy: {rules: {banned_calls: off}}}}}"
    (sandpool.folder / "sandpool.yaml").write_text(loosened)
    result = sandpool.run(code, "--lang", language, "--profile", profile)
    assert result["status"] == "failed"
    assert hint in result["hint"]


def test_a_failed_lookup_gives_the_network_hint(once):
    """The error is raised by hand, since a test sends nothing beyond loopback even where that would fail."""
    result = once.python("import socket\nraise socket.gaierror(-3, 'Temporary failure in name resolution')")
    assert "no network" in result["hint"]


@pytest.mark.parametrize(
    ("language", "code"), [("python", "held = b'x' * (800 << 20)"), ("bash", "true; python3 -c 'b\"x\" * (800 << 20)'")]
)
def test_out_of_memory(sandpool, language, code):
    result = sandpool.run(code, "--lang", language)
    assert (result["status"], result["exit_code"]) == ("out_of_memory", 137)
    assert "512 MiB" in result["hint"]


def test_a_missing_interpreter(sandpool):
    result = sandpool.run(fenced(("python", "print(1)")), "--image", BUSYBOX)
    refused(result, "has no 'python3'", "languages.python.command")
