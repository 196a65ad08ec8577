"""sandpool grade"""

import json
import os
import pty
import select
import signal
import subprocess

import pytest
from harness import BUSYBOX, PATIENCE, records, wait_for


def job(code, task=None):
    return json.dumps({"task_id": task, "language": "sh", "code": code, "tests": [{"stdout": "right"}]})


def results(path):
    return sorted(map(json.loads, path.read_text().splitlines()), key=lambda result: result["line"])


@pytest.fixture
def grader(once):
    once.configure(image=BUSYBOX, pool={"min": 1})
    return once


def test_the_summary_and_the_results(grader):
    lines = [
        job(f"echo {word}", task)
        for task, words in (("a", "right wrong wrong right"), (7, "wrong wrong right"))
        for word in words.split()
    ]
    (grader.folder / "jobs.jsonl").write_text("\ufeff" + "\r\n".join([*lines, "", ""]))
    done = grader.raw("grade", "jobs.jsonl", "--k", "1,2,4", "--json")
    passing = {"1": pytest.approx((2 / 4 + 1 / 3) / 2, abs=1e-6), "2": pytest.approx((5 / 6 + 2 / 3) / 2)}
    counts = {"graded": 7, "accepted": 3, "not_graded": 0, "verdicts": {"accepted": 3, "wrong_answer": 4}}
    assert (done.returncode, json.loads(done.stdout)) == (0, counts | {"pass_at_k": passing})
    got = results(grader.folder / "jobs.results.jsonl")
    assert [(each["line"], each["task_id"], each["passed"]) for each in got[3:5]] == [(4, "a", 1), (5, 7, 0)]
    assert b"pass@1          0.4167" in grader.raw("grade", "jobs.jsonl").stdout
    assert len(records(grader.audit_log, event="start")) == 7


def test_it_goes_on_where_it_was_stopped(grader):
    jobs, out = grader.folder / "jobs", grader.folder / "out"
    jobs.write_text("\n".join(job(f"sleep 0.{n % 3}; echo right") for n in range(12)))
    argv = grader.argv("grade", "-", "--out", out, "--parallel", 2)
    with subprocess.Popen(argv, env=grader.env, cwd=grader.folder, stdin=subprocess.PIPE) as first:
        # The last line has no end yet, so the command cannot finish before it is interrupted.
        first.stdin.write(jobs.read_bytes())
        first.stdin.flush()
        wait_for(lambda: out.exists() and out.read_text().count("\n") >= 2, "some results")
        first.send_signal(signal.SIGINT)
        assert first.wait(PATIENCE) == 130
    before = out.read_text()
    out.write_text(before + '{"line":12,"job_h')
    assert grader.raw("grade", "jobs", "--out", out).returncode == 0
    assert out.read_text().startswith(before)
    assert [(each["line"], each["verdict"]) for each in results(out)] == [(n, "accepted") for n in range(1, 13)]


def test_results_and_an_interrupt_do_not_wait_for_the_next_job(grader):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(grader.argv("grade", "-"), env=grader.env, cwd=grader.folder, **pipes) as command:
        print(job("echo right"), file=command.stdin, flush=True)
        assert select.select([command.stdout], [], [], PATIENCE)[0]
        assert json.loads(command.stdout.readline())["verdict"] == "accepted"
        command.terminate()
        assert command.wait(PATIENCE) == 130


def test_one_job_over_many_lines(grader):
    done = grader.raw("grade", "-", stdin=json.dumps([json.loads(job("true"))], indent=2).encode())
    assert (done.returncode, b"one whole job on each line" in done.stderr) == (125, True)


def test_a_bad_line_is_named_and_the_rest_are_graded(grader):
    done = grader.raw(
        "grade", "-", stdin="\n".join([job("echo right"), '{"code": ', "[]", '{"code": ""}', job("true")]).encode()
    )
    assert (done.returncode, len(done.stdout.splitlines())) == (125, 2)
    for words in (b"-:2: the body is not valid JSON", b"-:3: each line must be one job", b"-:4: the job lacks"):
        assert words in done.stderr


@pytest.mark.parametrize(
    ("jobs", "out", "words"),
    [
        (job("true"), "jobs", "is not a result"),
        (job("changed"), "out", "not the one whose result"),
        ("", "out", "lacks"),
    ],
)
def test_a_file_that_is_not_its_results_is_left_alone(grader, jobs, out, words):
    (grader.folder / "jobs").write_text(jobs)
    (grader.folder / "out").write_text(json.dumps({"line": 1, "job_hash": "0" * 16, "verdict": "accepted"}) + "\n")
    before = (grader.folder / out).read_text()
    done = grader.raw("grade", "jobs", "--out", out)
    assert (done.returncode, words in done.stderr.decode(), (grader.folder / out).read_text()) == (125, True, before)


def test_a_terminal_gets_a_progress_bar(grader):
    (grader.folder / "jobs").write_text(job("echo right"))
    screen, terminal = pty.openpty()
    subprocess.run(grader.argv("grade", "jobs"), env=grader.env, cwd=grader.folder, stderr=terminal, check=True)
    assert b"### 1/1, 1 accepted" in os.read(screen, 4096)
    os.close(screen), os.close(terminal)
