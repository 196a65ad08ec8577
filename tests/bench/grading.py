"""Measures grading and Node blocks, each beside the plain way. The arguments pick some of the parts."""

import contextlib
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import docker
from daemon import Daemon
from fusion import doubling, score_all
from harness import free_port
from human_eval.data import read_problems
from warm import ENGINE, SANDPOOL, judge

POLYGLOT = "sandpool-polyglot:latest"
CPP = "#include <bits/stdc++.h>\nint main() { long n; std::cin >> n; std::cout << 2 * n << '\\n'; }\n"
PYTHON = "print(2 * int(input()))"

# Starts a program again and again, as cheaply as a process can, with stdin from a file and stdout to a pipe.
BARE = r"""
#include <fcntl.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
int main(int count, char **words) {
    for (int left = atoi(words[1]), ends[2]; left > 0 && pipe(ends) == 0; left--) {
        if (fork() == 0) { dup2(open("input", O_RDONLY), 0); dup2(ends[1], 1); execv(words[2], words + 2); _exit(1); }
        int status; char output[64];
        close(ends[1]);
        while (read(ends[0], output, sizeof output) > 0) continue;
        close(ends[0]);
        if (wait(&status) < 0 || status) return 1;
    }
}
"""


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def in_turns(turns, *measures):
    """The median of each, in ms."""
    samples = [[measure() for measure in measures] for _ in range(turns + 1)][1:]
    return [statistics.median(column) * 1000 for column in zip(*samples, strict=True)]


@contextlib.contextmanager
def container(image):
    """Gives a function that runs a shell line through the engine's API, as `docker exec` does."""
    started = docker.from_env().containers.run(
        image, ["sleep", "900"], detach=True, network_mode="none", working_dir="/tmp"
    )

    def execute(*argv):
        code, output = started.exec_run(list(argv))
        assert code == 0, output
        return output

    try:
        yield execute
    finally:
        started.remove(force=True)


def graded(client, code, language, count):
    report = client.grade(
        code, [{"stdin": str(n), "stdout": str(2 * n)} for n in range(count)], language, profile="polyglot"
    )
    assert report["passed"] == count, report


def one_more_test(client, code, language, count):
    """By the daemon's clock, so that this script's own JSON does not count."""
    few, many = (
        client.grade(code, [{"stdin": "21", "stdout": "42"}] * each, language, profile="polyglot")
        for each in (10, 10 + count)
    )
    assert many["verdict"] == "accepted", many
    return (many["duration_ms"] - few["duration_ms"]) / 1000 / count


def measure_tests(daemon, folder):
    client = daemon.client()
    Path(folder, "input").write_text("21")
    Path(folder, "a.py").write_text(PYTHON)
    subprocess.run(["gcc", "-O2", "-static", "-x", "c", "-o", "bare", "-"], input=BARE.encode(), cwd=folder, check=True)
    session = client.open(profile="polyglot")
    client.run(CPP, "cpp", session, stdin="1")
    Path(folder, "built").write_bytes(
        client.call("GET", f"/v1/sessions/{session}/files/%2Ftmp/.sandpool-build/main").body
    )
    Path(folder, "built").chmod(0o755)
    client.end(session)

    def bare(count, *argv):
        return seconds(lambda: subprocess.run(["./bare", str(count), *argv], cwd=folder, check=True)) / count

    ours, theirs = in_turns(7, lambda: one_more_test(client, CPP, "cpp", 500), lambda: bare(500, "./built"))
    print(f"one more test of a C++ program: {ours:.2f} ms; a bare fork and exec of the same file: {theirs:.2f} ms")
    judge("one more C++ test, times a bare fork and exec", ours / theirs, most=3)
    ours, theirs = in_turns(
        7, lambda: one_more_test(client, PYTHON, "python", 200), lambda: bare(30, "/usr/bin/python3", "a.py")
    )
    print(f"one more test of a Python program: {ours:.2f} ms; python3 on the host: {theirs:.2f} ms")
    judge("one more Python test, times faster than python3", theirs / ours, 5)


def measure_build(daemon, _):
    client = daemon.client()
    # An image without the precompiled header, as a plain one is.
    script = 'mkdir -p plain/bits; cp "$(find /usr/include -path "*/bits/stdc++.h")" plain/bits; printf %s "$0" >a.cpp'
    with container(POLYGLOT) as execute:
        execute("sh", "-c", script, CPP)
        ours, plain, precompiled = in_turns(
            5,
            lambda: seconds(lambda: graded(client, f"{CPP}// {uuid.uuid4()}", "cpp", 1)),
            lambda: seconds(lambda: execute("sh", "-c", "g++ -O2 -std=gnu++17 -Iplain a.cpp && echo 1 | ./a.out")),
            lambda: seconds(lambda: execute("sh", "-c", "g++ -O2 -std=gnu++17 -pthread a.cpp && echo 1 | ./a.out")),
        )
    print(f"build and run C++: {ours:.0f} ms; docker exec: {plain:.0f} ms, or {precompiled:.0f} with our header")
    judge("build and run C++, times faster than docker exec", plain / ours, 3)


def measure_node(daemon, _):
    client = daemon.client()
    session = client.open()

    def paused(action):
        time.sleep(0.3)
        return seconds(action)

    def block():
        assert client.run("console.log(2 ** 10)", "javascript", session)["output"] == "1024\n"

    with container("sandpool-executor:latest") as execute:
        execute("sh", "-c", "echo 'console.log(2 ** 10)' >a.js")
        ours, theirs = in_turns(20, lambda: paused(block), lambda: paused(lambda: execute("node", "a.js")))
    client.end(session)
    print(f"a Node block after a pause: {ours:.1f} ms; docker exec: {theirs:.0f} ms")
    judge("a Node block, times faster than docker exec", theirs / ours, 10)


def measure_humaneval(daemon, folder):
    workers = os.cpu_count()
    jobs, samples = Path(folder, "jobs.jsonl"), Path(folder, "samples.jsonl")
    with jobs.open("w") as for_us, samples.open("w") as for_them:
        for name, task in read_problems().items():
            tests = [{"code": f"{task['test']}\ncheck({task['entry_point']})"}]
            print(
                json.dumps({"language": "python", "code": task["prompt"] + task["canonical_solution"], "tests": tests}),
                file=for_us,
            )
            print(json.dumps({"task_id": name, "completion": task["canonical_solution"]}), file=for_them)

    def with_us():
        done = daemon.command(
            "grade", jobs, "--out", os.devnull, "--json", "--parallel", workers, SANDPOOL_URL=f"unix:{daemon.socket}"
        )
        assert json.loads(done.stdout)["accepted"] == 164, done

    def with_its_harness():
        script = (
            "import sys, time; from human_eval.evaluation import evaluate_functional_correctness as evaluate;"
            f"start = time.perf_counter(); assert evaluate(sys.argv[1], [1], {workers})['pass@1'] == 1;"
            "print(time.perf_counter() - start)"
        )
        return float(
            subprocess.check_output([sys.executable, "-c", script, samples], stderr=subprocess.DEVNULL).split()[-1]
        )

    ours, theirs = in_turns(3, lambda: seconds(with_us), with_its_harness)
    print(f"HumanEval with {workers} workers: {ours:.0f} ms; its own harness: {theirs:.0f} ms")
    judge("HumanEval, times faster than its own harness", theirs / ours, 2)


def measure_crowd(_, folder):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    port, token = free_port(), uuid.uuid4().hex
    Path(folder, "crowd").mkdir()
    daemon = Daemon(ENGINE, Path(folder, "crowd"), SANDPOOL)
    daemon.env["SANDPOOL_TOKEN"] = token
    daemon.configure({"listen": f"127.0.0.1:{port}"})
    scores = []

    def score(at_once):
        return seconds(
            lambda: scores.extend(score_all(f"http://verl:{token}@127.0.0.1:{port}/fusion", doubling(1000), at_once))
        )

    with daemon.running(address=("127.0.0.1", port)):
        few, many = in_turns(5, lambda: score(16), lambda: score(1000))
    print(f"verl's kind of client: {1e6 / few:.0f} requests/s with 16 at once, and {1e6 / many:.0f} with 1,000")
    print(f"{sum(each is not True for each in scores)} of {len(scores)} verdicts were wrong")
    judge("1,000 at once, share of the rate at 16", few / many, 0.9)


PARTS = {
    "tests": measure_tests,
    "build": measure_build,
    "node": measure_node,
    "humaneval": measure_humaneval,
    "crowd": measure_crowd,
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        own = Daemon(ENGINE, home, SANDPOOL)
        own.configure()
        with own.running():
            own.wait_until_warm(2)
            for part in sys.argv[1:] or PARTS:
                PARTS[part](own, home)
