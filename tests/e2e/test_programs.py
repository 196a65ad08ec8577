"""What cases.py cannot say of a program inside the walls: its limits, its background processes and its timeouts."""

import pytest
from harness import BUSYBOX, fenced, paths, refused, statuses, stderr_of, stdout_of, succeeded


def test_matplotlib_finds_its_font_cache(sandpool):
    code = (
        "import glob, os\nprint(len(glob.glob(os.path.expanduser('~/.cache/matplotlib/fontlist*'))))\n"
        "import matplotlib.pyplot as plt\nplt.plot([1, 3]); plt.savefig('line.png')"
    )
    result = sandpool.python(code, "--out", "out")
    assert (succeeded(result), stderr_of(result), paths(result)) == ("1\n", "", ["line.png"])
    assert (sandpool.folder / "out/line.png").read_bytes().startswith(b"\x89PNG")


def test_a_traceback_shows_only_the_code(sandpool):
    result = sandpool.python("def first(items):\n    return items[0]\nfirst([])\n")
    assert (result["status"], result["exit_code"], stderr_of(result).count('File "')) == ("failed", 1, 2)
    assert "line 2, in first\n    return items[0]" in stderr_of(result)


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
    result = sandpool.run(fenced((language, code), ("sh", "id")), "--timeout", "3")
    assert (result["status"], result["exit_code"], statuses(result)) == ("timeout", 124, ["timeout", "not_run"])
    assert (stdout_of(result), paths(result)) == ("so far\n", ["partial"])
    assert "3 s" in result["hint"]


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
    result = once.run(fenced(("python", stop_next), ("sh", "sleep 60")), "--timeout", "6")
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
