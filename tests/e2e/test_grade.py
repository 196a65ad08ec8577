"""POST /v1/grade, with the languages of the executor image. tests/polyglot has the compiled ones."""

import base64
import json
import os
import random
import re
import signal
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import contract
import pytest
from daemon import serving
from harness import SCRIPTED, background, records, verdicts, wait_for
from human_eval.data import read_problems

import sandpool

MIB = 1 << 20
DOUBLE = "print(2 * int(input()))"
BURN = "import time\nwhile time.process_time() < {}: pass\nprint('done')"


def doubles(count):
    return [{"stdin": str(n), "stdout": str(2 * n)} for n in range(count)]


@pytest.fixture(scope="module")
def daemon(docker):
    sections = {"languages": {"scripted": SCRIPTED, "absent": {"command": ["no-such-program"]}}}
    others = {"single": {"pool": {"min": 0, "max": 1}, "python": {"preload": []}}}
    with serving(
        docker.socket, observer=contract.check, sections=sections, others=others, python={"preload": ["numpy"]}
    ) as running:
        yield running


@pytest.fixture
def client(daemon):
    return daemon.client()


def test_each_test_gets_its_own_verdict_and_figures(client):
    code = """
import os, time
what = input()
if what == "spin":
    while True: pass
if what == "sleep": time.sleep(60)
if what == "hold": held = b"x" * (100 << 20)
if what == "grab": held = b"x" * (900 << 20)
while what == "flood": print("x" * 1000)
if what == "raise": 1 / 0
if what == "crash": os.abort()
print(what)
"""
    expected = {"right": "accepted", "wrong": "wrong_answer", "spin": "time_limit", "sleep": "time_limit"}
    expected |= {"hold": "memory_limit", "grab": "memory_limit", "flood": "output_limit", "raise": "runtime_error"}
    expected |= {"crash": "runtime_error", "right ": "accepted"}
    tests = [{"stdin": what, "stdout": "right"} for what in expected]
    report = client.grade(code, tests, timeout=2, memory=64 * MIB, output_limit=MIB)
    assert verdicts(report) == list(expected.values())
    assert (report["verdict"], report["passed"], report["total"], report["build"]) == ("wrong_answer", 2, 10, None)
    by_name = dict(zip(expected, report["tests"], strict=True))
    assert by_name["wrong"]["note"] == "At token 1, the output has 'wrong' in place of 'right'."
    assert by_name["spin"]["cpu_ms"] >= 2000 > by_name["sleep"]["cpu_ms"]
    assert by_name["hold"]["peak_memory_bytes"] > 100 * MIB > 20 * MIB > by_name["right"]["peak_memory_bytes"]
    assert "ZeroDivisionError" in by_name["raise"]["stderr"]
    assert "signal 6" in by_name["crash"]["note"]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({}, "AAW"), ({"compare": "exact"}, "AWW"), ({"tolerance": 0.01}, "AAA"), ({"compare": "Tolerance"}, "AAW")],
)
def test_comparisons(client, settings, expected):
    report = client.grade(
        "print(0.5, 1)", [{"stdout": each} for each in ("0.5 1\n", "0.5\r\n1", "0.501 1")], **settings
    )
    assert "".join(verdict[0].upper() for verdict in verdicts(report)) == expected


def test_large_and_binary_input_and_output(client):
    data = base64.b64encode(random.Random(1).randbytes(5 * MIB)).decode()
    tests = [{"stdin_base64": data, "stdout_base64": data}, {"stdin": "", "stdout": ""}] * 2
    report = client.grade("cat", tests, "sh", compare="exact")
    assert verdicts(report) == ["accepted"] * 4
    assert (report["tests"][0]["stdout_bytes"], report["tests"][0]["truncated"]) == (5 * MIB, True)


@pytest.mark.parametrize("failing", [0, 1, 37, 99])
def test_stopping_at_the_first_failure(client, failing):
    tests = doubles(100)
    tests[failing]["stdout"] = "other"
    assert verdicts(client.grade(DOUBLE, tests)).count("accepted") == 99
    stopped = ["accepted"] * failing + ["wrong_answer"] + ["skipped"] * (99 - failing)
    assert verdicts(client.grade(DOUBLE, tests, stop_on_failure=True)) == stopped


@pytest.mark.parametrize(
    ("language", "right", "early", "test"),
    [
        ("python", "def f(): return 1", "def f(): raise SystemExit", "assert f() == 1"),
        ("python", "def f(): return 1", "import os; os._exit(0)", "assert f() == 1"),
        ("bash", "f() { echo 1; }", "exit 0", '[ "$(f)" = 1 ]'),
        ("javascript", "const f = () => 1", "const f = process.exit", "setTimeout(() => { if (f() !== 1) throw 1 })"),
        ("pytest", "def f(): return 1", "import os\ndef f(): os._exit(0)", "def test_f(): assert f() == 1"),
    ],
)
def test_an_early_exit_does_not_pass(client, language, right, early, test):
    report = client.grade(right, [{"code": test}, {"code": test.replace("1", "2")}], language)
    assert (verdicts(report), report["tests"][0]["stderr"]) == (["accepted", "runtime_error"], "")
    for code, tests in ((early, [{"code": test}]), (f"{early}\n{test}", [{}])):
        (graded,) = client.grade(code, tests, language)["tests"]
        assert (graded["verdict"], graded["exit_code"]) == ("runtime_error", 0)


@pytest.mark.parametrize("escape", ["pytest.skip()", "pytest.xfail()", "pytest.exit('', 0)"])
def test_a_program_cannot_skip_its_tests(client, escape):
    tests = [{"code": "def test_other(): pass\ndef test_f(): assert f() == 1"}]
    assert client.grade(f"import pytest\ndef f(): {escape}", tests, "pytest")["verdict"] == "runtime_error"


@pytest.mark.parametrize("env", [{}, {"NO_FORK": "1"}])
def test_deep_recursion_has_room(client, env):
    code = """
import functools, sys, threading
sys.setrecursionlimit(10**7)
depth = functools.lru_cache(0)(lambda n: n and 1 + depth(n - 1))
print(depth(60000))
threading.Thread(target=lambda: print(depth(60000))).start()
"""
    assert client.grade(code, [{"stdout": "60000 60000"}], env=env)["verdict"] == "accepted"


def test_node_may_exit_right_after_long_output(client):
    code = 'console.log(Array(20000).fill("12345").join("\\n")); process.exit(0)'
    assert client.grade(code, [{"stdout": "12345\n" * 20000}] * 8, "javascript")["passed"] == 8


def test_preloaded_libraries_take_none_of_a_programs_memory(client):
    tests = [{"stdin": str(size), "stdout": "1"} for size in (1, 485, 1)]
    report = client.grade("held = b'x' * (int(input()) << 20); print(1)", tests, memory=512 * MIB)
    assert verdicts(report) == ["accepted"] * 3


def test_children_that_nobody_waits_for_are_counted(client):
    code = """
import os, signal, time
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
size = int(input())
for _ in range(10):
    if os.fork() == 0:
        held = b"x" * (size << 20)
        while time.process_time() < 0.15: pass
        os._exit(0)
    try: os.wait()
    except ChildProcessError: pass
"""
    report = client.grade(code, [{"stdin": "1"}, {"stdin": "60"}], cpu_time=0.5, memory=32 * MIB)
    assert verdicts(report) == ["time_limit", "memory_limit"]


def test_humaneval(daemon, tmp_path):
    for name, body, accepted in (
        ("whole", lambda task: task["canonical_solution"], 164),
        ("empty", lambda _: "    pass", 0),
    ):
        jobs = [
            {
                "task_id": task["task_id"],
                "language": "python",
                "code": task["prompt"] + body(task),
                "tests": [{"code": f"{task['test']}\ncheck({task['entry_point']})"}],
            }
            for task in read_problems().values()
        ]
        (tmp_path / name).write_text("".join(json.dumps(job) + "\n" for job in jobs))
        done = daemon.command("grade", "--json", tmp_path / name, SANDPOOL_URL=f"unix:{daemon.socket}")
        summary = json.loads(done.stdout)
        assert (summary["graded"], summary["accepted"], summary["pass_at_k"]) == (164, accepted, {"1": accepted / 164})


LOOK_AROUND = """
import ctypes, glob, os, socket, subprocess, sys
libc, unread = ctypes.CDLL(None), os.stat("/workspace/look.py")
roots = ("/workspace", "/tmp", "/dev/shm")
files = [path for root in roots for path in glob.glob(root + "/**", recursive=True, include_hidden=True)]
seen = [(path, os.lstat(path).st_mode, os.path.isfile(path) and open(path, "rb").read()) for path in sorted(files)]
names = sorted(open(path).read() for path in glob.glob("/proc/[0-9]*/comm") if "python" not in open(path).read())
seen += [names, open("/proc/sysvipc/shm").read(), os.stat("given").st_mtime == 5, os.stat(".").st_mode]
seen += [unread.st_atime_ns - os.stat("given").st_atime_ns]
print(__import__("hashlib").sha256(repr(seen).encode()).hexdigest())
exec(sys.stdin.read())
"""
TRACES = [
    "pass",
    "open('new', 'w')",
    "open('/dev/shm/new', 'w')",
    "open(os.path.expanduser('~/new'), 'w')",
    "open('given', 'a').write('more')",
    "import mmap; file = open('given', 'r+b'); mmap.mmap(file.fileno(), 0)[0] = 0",
    "os.remove('given')",
    "os.utime('given', (5, 5))",
    "libc.utimensat(-100, b'given', (ctypes.c_long * 4)(1 << 40, 0, 0, (1 << 30) - 2), 0)",
    "os.chmod('.', 0o700)",
    "open(__file__, 'w').write('print(0)')",
    "subprocess.Popen(['sleep', '60'], start_new_session=True)",
    "libc.shmget(1, 4096, 0o1600)",
]


@pytest.mark.parametrize("language", ["python", "scripted"])
def test_no_test_sees_what_an_earlier_one_left(client, language):
    code = LOOK_AROUND if language == "python" else "exec python3 look.py"
    files = [{"path": path, "base64": base64.b64encode(LOOK_AROUND.encode()).decode()} for path in ("given", "look.py")]
    inputs = ["pass"] * 4 + random.Random(2).sample(TRACES + ["pass"] * 12, len(TRACES) + 12) + ["pass"]
    report = client.grade(code, [{"stdin": each, "stdout": ""} for each in inputs], language, files=files)
    assert {(test["exit_code"], test["stdout"]) for test in report["tests"]} == {(0, report["tests"][0]["stdout"])}


def test_no_test_can_read_anothers_input_or_an_expected_output(client):
    code = """
import glob, os, re, sys
own, found = sys.stdin.buffer.read(), set()
def search(read):
    try: found.update(re.findall(rb"secret-[0-9a-f]{8}", read()))
    except (OSError, OverflowError): pass
of_processes = glob.glob("/proc/[0-9]*/fd/*") + glob.glob("/proc/[0-9]*/environ")
for path in [*of_processes, *glob.glob("/tmp/**", recursive=True), *os.listdir()]:
    if not path.startswith(f"/proc/{os.getpid()}/fd"):
        search(lambda: os.read(os.open(path, os.O_RDONLY | os.O_NONBLOCK), 1 << 20))
for process in glob.glob("/proc/[0-9]*"):
    try: spans = [line.split()[0].split("-") for line in open(process + "/maps") if " rw" in line]
    except OSError: continue
    for start, end in ([int(each, 16) for each in span] for span in spans):
        search(lambda: os.pread(os.open(process + "/mem", os.O_RDONLY), end - start, start))
print(sorted(found - {own}))
"""
    tests = [{key: f"secret-{uuid.uuid4().hex[:8]}" for key in ("stdin", "stdout")} for _ in range(6)]
    assert [test["stdout"] for test in client.grade(code, tests)["tests"]] == ["[]\n"] * 6


def test_a_test_that_spoils_its_sandbox_spoils_no_other(client):
    code = "import os\nif input() == '1': os.kill(-1, 9)\nprint('fine')"
    tests = [{"stdin": str(n % 3), "stdout": "fine"} for n in range(5)]
    assert verdicts(client.grade(code, tests)) == ["accepted"] * 5


def test_a_program_is_built_once_and_kept_as_it_was_built(client):
    code = f"#build od -An -N8 -tx8 /dev/urandom >stamp\ncat stamp; echo {uuid.uuid4()} >stamp"
    with ThreadPoolExecutor(3) as threads:
        reports = list(
            threads.map(lambda _: type(client)(client.path).grade(code, [{"stdout": ""}] * 3, "scripted"), range(3))
        )
    assert sorted(report["build"]["cached"] for report in reports) == [False, True, True]
    stamps = {test["stdout"] for report in reports for test in report["tests"]}
    assert len(stamps) == 1
    for change in ({"files": [{"path": "a", "base64": ""}]}, {"env": {"A": "1"}}, {"profile": "single"}):
        report = client.grade(code, [{"stdout": ""}], "scripted", **change)
        assert (report["build"]["cached"], report["tests"][0]["stdout"] in stamps) == (False, False)


def test_jobs_that_wait_for_a_build_leave_its_maker_a_sandbox(client):
    linger = 'import socket as s; a = s.create_server(("", 0)); s.create_connection(a.getsockname()), a.accept()'
    tests = [{"code": f"python3 -c '{linger}'; echo {n}", "stdout": str(n)} for n in range(2)]
    with ThreadPoolExecutor(2) as threads:
        reports = threads.map(lambda _: type(client)(client.path).grade("", tests, "scripted", profile="single"), "ab")
        assert [report["passed"] for report in reports] == [2, 2]


def test_the_built_in_polyglot_profile_is_no_way_round_the_default_ones_rules(docker):
    with serving(docker.socket, limits={"pids": 32}, python={"fork_server": False}, pool={"min": 1}) as daemon:
        answer = daemon.client().try_grade("int main() {}", doubles(1), "c")
    assert (answer.status, "'polyglot: {extends: default," in answer.json()["detail"]) == (400, True)


def test_a_compile_error(client):
    report = client.grade("#build echo wrong >&2; exit 3", [{"stdout": ""}] * 2, "scripted")
    assert (verdicts(report), report["build"]["exit_code"], report["build"]["stderr"]) == (
        ["compile_error"] * 2,
        3,
        "wrong\n",
    )
    for _ in range(2):
        report = client.grade("#build sleep 60", [{"stdout": ""}], "scripted", compile_timeout=0.2)
        assert (report["verdict"], report["build"]["cached"]) == ("compile_error", False)


CHECKER = """
import sys
given, got, expected = (open(path).read() for path in sys.argv[1:])
sys.exit(0 if int(got) % int(given) == int(expected) else f"{got.strip()} will not do")
"""


def test_a_checker_runs_in_another_sandbox_though_the_pool_has_one(daemon, client):
    tests = [{"stdin": str(n), "stdout": "0"} for n in (2, 5, 0, 3)]
    job = {"checker": {"language": "python", "code": CHECKER}, "profile": "single", "agent": "checked"}
    report = client.grade("print(12 + 0 // int(input()))", tests, **job)
    assert verdicts(report) == ["accepted", "wrong_answer", "runtime_error", "accepted"]
    assert report["tests"][1]["note"] == "12 will not do"
    program, checker = records(daemon.audit_log, event="start", agent="checked")
    assert (program["id"], program["sandbox"] == checker["sandbox"]) == (report["id"], False)
    stopped = client.grade("print(12)", tests, stop_on_failure=True, checker=job["checker"])
    assert verdicts(stopped) == ["accepted", "wrong_answer", "skipped", "skipped"]


def test_a_checker_sees_more_output_than_is_held_at_once(client):
    checker = {"language": "sh", "code": '[ "$(wc -c <"$2")" = "$(cat "$1")" ]'}
    tests = [{"stdin": str(15 * MIB + n)} for n in range(4)]
    assert verdicts(client.grade(f"head -c {15 * MIB + 3} /dev/zero", tests, "sh", checker=checker)) == [
        "wrong_answer"
    ] * 3 + ["accepted"]


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({"tests": []}, 400, "no tests"),
        ({"tests": [{"output": "1"}]}, 400, "test 1 has the unknown field 'output'"),
        ({"tests": [{}] * 10001}, 413, "limit"),
        ({"tests": [{"stdout": None}]}, 400, "'stdout' of test 1 is null"),
        ({"language": "cobol"}, 400, "unknown language"),
        ({"language": "absent"}, 400, "has no 'no-such-program'"),
        ({"language": "scripted", "tests": [{}]}, 400, "exits early would pass"),
        ({"memory": 256}, 400, "in bytes"),
        ({"memory": 1 << 40}, 413, "above the 512 MiB"),
        ({"cpu_time": 601}, 413, "above the 10 min"),
        ({"compile_timeout": 0}, 400, "compile timeout"),
        ({"compare": "lines"}, 400, "tokens, exact or tolerance"),
        ({"compare": "exact", "tolerance": 0.1}, 400, "no meaning"),
        ({"checker": {"language": "sh", "code": "echo broken; exit 3"}}, 400, "exited with 3 on test 1"),
        ({"checker": {"language": "scripted", "code": "#build false"}}, 400, "checker did not compile"),
    ],
)
def test_what_is_not_the_programs_fault_is_no_verdict(client, fields, status, words):
    answer = client.call("POST", "/v1/grade", {"language": "python", "code": DOUBLE, "tests": doubles(1)} | fields)
    assert (answer.status, words in answer.json()["detail"]) == (status, True), answer.body


def test_policy_and_the_audit_log(daemon, client):
    report = client.grade("x = 1", [{"code": "assert x"}, {"code": "import os"}], profile="strict")
    assert (verdicts(report), "banned_imports" in report["tests"][0]["note"]) == (["rejected"] * 2, True)
    assert client.grade("int main() {}", doubles(1), "c", profile="strict")["verdict"] == "rejected"
    report = client.grade("x = 1", [{"code": "assert x"}, {"code": "assert not x"}], profile="strict")
    assert verdicts(report) == ["accepted", "runtime_error"]
    start, end = records(daemon.audit_log, id=report["id"])
    assert [block["code"].split() for block in start["blocks"]][1] == ["x", "=", "1", "assert", "not", "x"]
    assert [block["status"] for block in end["blocks"]] == ["ok", "failed"]


def test_verdicts_near_a_limit_are_the_same_under_load(client):
    def near():
        jobs = [
            BURN.format(0.4),
            BURN.format(0.6),
            "import time; time.sleep(0.3); print('done')",
            "import time; time.sleep(3)",
        ]
        return [client.grade(code, [{"stdout": "done"}], timeout=0.5)["verdict"] for code in jobs]

    expected = ["accepted", "time_limit"] * 2
    assert near() == expected
    spin = f"for _ in $(seq {4 * os.cpu_count()}); do while :; do :; done & done; trap 'kill $(jobs -p)' EXIT; wait"
    with background(["bash", "-c", spin]):
        assert near() == expected


def test_a_stall_of_the_whole_sandbox_is_not_charged_as_sleep(client):
    name = uuid.uuid4().hex[:15]
    code = f"""import ctypes, signal, time
signal.signal(signal.SIGCONT, lambda *_: (time.sleep(0.5), print('done'), exit()))
ctypes.CDLL(None).prctl(15, b'{name}')  # PR_SET_NAME
while True: pass"""

    def ask(*argv):
        return subprocess.run(argv, capture_output=True, text=True).stdout.strip()

    with ThreadPoolExecutor(1) as threads:
        report = threads.submit(client.grade, code, [{"stdout": "done"}], timeout=4)
        program = warden = wait_for(lambda: ask("pgrep", "-x", name), "the program")
        while not re.search(r"^NSpid:.*\t1$", Path(f"/proc/{warden}/status").read_text(), re.MULTILINE):
            warden = ask("ps", "-oppid=", warden)
        for pid in (warden, program):
            os.kill(int(pid), signal.SIGSTOP)
        time.sleep(4)
        os.kill(int(program), signal.SIGCONT)
        wait_for(lambda: ask("ps", "-ostate=", program) != "R", "it to sleep")
        os.kill(int(warden), signal.SIGCONT)
        assert report.result()["verdict"] == "accepted"


def test_the_figures_are_those_of_getrusage(client):
    code = """
import resource, subprocess, sys
{}
held = b"x" * (150 << 20)
subprocess.run([sys.executable, "-c", "import time\\nwhile time.process_time() < 0.5: pass"])
own, children = (resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
print(1000 * sum(own[:2] + children[:2]), own.ru_maxrss * 1024)
"""
    (test,) = client.grade(code.format(""), [{}])["tests"]
    # A process that pytest forks would start with pytest's own peak.
    on_host = subprocess.check_output(["sh", "-c", '"$@"; true', "sh", sys.executable, "-c", code.format("")]).split()
    assert test["cpu_ms"] == pytest.approx(float(test["stdout"].split()[0]), rel=0.1)
    assert test["peak_memory_bytes"] == pytest.approx(int(on_host[1]), rel=0.1)
    (preloaded,) = client.grade(code.format("import numpy"), [{}])["tests"]
    assert preloaded["peak_memory_bytes"] == pytest.approx(int(on_host[1]), rel=0.1)


def test_the_python_client(daemon):
    with sandpool.Client(f"unix:{daemon.socket}") as client:
        with pytest.raises(sandpool.BadRequest, match="'stdout' of test 1 is null"):
            client.grade("pass", [{"stdin": None, "stdout": None}])
        tests = [sandpool.Case("2", "4"), {"stdin": b"3", "stdout": b"7"}, sandpool.Case("1", code="assert True")]
        report = client.grade(DOUBLE, tests, cpu_time=1, memory=64 * MIB)
        assert [test.verdict for test in report.tests] == ["accepted", "wrong_answer", "accepted"]
        assert (report.accepted, report.passed, report.build) == (False, 2, None)
        assert client.grade("echo 6", [sandpool.Case("3", "0")], "scripted", checker=CHECKER).build.exit_code == 0
        with pytest.raises(sandpool.BadRequest, match="cannot hold a str"):
            client.grade(DOUBLE, ["assert True"])
