"""A block's own figures, the limits that a request may lower, and languages with a build step."""

import json

import contract
import pytest
from daemon import serving
from harness import SCRIPTED, fenced, statuses, succeeded

MIB = 1 << 20


@pytest.fixture(scope="module")
def daemon(docker):
    languages = {"scripted": SCRIPTED, "extra": SCRIPTED | {"optional": True}, "go": {"command": ["sh"]}}
    others = {"more": {"extra_languages": ["extra", "c"], "pool": {"min": 0}, "python": {"fork_server": False}}}
    with serving(
        docker.socket, observer=contract.check, sections={"languages": languages}, others=others, python={"preload": []}
    ) as running:
        yield running


@pytest.fixture
def client(daemon):
    return daemon.client()


def test_each_block_has_its_own_figures(client):
    reply = fenced(
        ("sh", "sleep 0.3"), ("python", "import time\nheld = b'x' * (99 << 20)\nwhile time.process_time() < 0.3: 1")
    )
    result = client.call("POST", "/v1/run", {"markdown": reply}).json()
    sleeper, worker = result["blocks"]
    assert sleeper["wall_ms"] >= 300 > sleeper["cpu_ms"]
    assert worker["cpu_ms"] >= 300
    assert worker["peak_memory_bytes"] > 99 * MIB > 10 * MIB > sleeper["peak_memory_bytes"]
    assert result["duration_ms"] >= result["queue_ms"] + sleeper["wall_ms"] + worker["wall_ms"]


def test_a_request_may_lower_cpu_time_and_memory(client):
    assert succeeded(client.run("sleep 0.5; echo rested", "sh", cpu_time=0.2)) == "rested\n"
    result = client.run("while :; do :; done & wait", "sh", cpu_time=0.2)
    assert (result["status"], result["exit_code"], "200 ms of CPU time" in result["hint"]) == ("timeout", 124, True)
    result = client.run("held = b'x' * (70 << 20)", memory=64 * MIB)
    assert (result["status"], result["exit_code"], "64 MiB" in result["hint"]) == ("out_of_memory", 137, True)
    assert client.run("held = b'x' * (40 << 20)", memory=64 * MIB)["status"] == "ok"
    assert client.try_run("1", cpu_time=11, profile="strict").status == 413
    session = client.open(stateful=True)
    assert "takes no cpu_time" in client.try_run("1", session=session, memory=64 * MIB).json()["detail"]
    client.end(session)


def test_the_command_line_has_those_flags(daemon):
    flags = ["run", "--json", "--lang", "python", "--cpu-time", "5s", "--memory", "32m", "--buffered"]
    done = daemon.command(*flags, stdin=b"held = b'x' * (40 << 20)", SANDPOOL_URL=f"unix:{daemon.socket}")
    result = json.loads(done.stdout)
    assert (result["status"], result["blocks"][0]["peak_memory_bytes"] > 40 * MIB) == ("out_of_memory", True)


@pytest.mark.parametrize("profile", ["default", "more"])
@pytest.mark.parametrize(
    "ending", ["", "raise SystemExit(3)", "1 / 0", "import atexit; atexit.register(print, 'last')", "sys.stdout = None"]
)
def test_buffering_changes_only_when_output_comes(client, profile, ending):
    code = "import os, sys\nprint('é', sys.stdout.name, sys.stdout.encoding, [*os.environ])\n"
    code += f"os.write(1, b'raw\\n')\n{ending}"
    plain, buffered = (client.run(code, profile=profile, buffered=each)["blocks"][0] for each in (False, True))
    assert (plain["stdout"].splitlines()[1], buffered["stdout"].splitlines()[0]) == ("raw", "raw")
    assert sorted(plain["stdout"].splitlines()) == sorted(buffered["stdout"].splitlines())
    assert (plain["stderr"], plain["exit_code"]) == (buffered["stderr"], buffered["exit_code"])


def test_a_block_is_built_and_then_run(client):
    result = client.run("#build cat; sleep 3.1\ncat; echo made >file", "scripted", stdin="typed", timeout=3)
    assert (succeeded(result), [file["path"] for file in result["files"]]) == ("typed", ["file"])
    result = client.call("POST", "/v1/run", {"markdown": fenced(("scripted", "#build exit 4"), ("sh", "true"))}).json()
    assert (result["status"], result["exit_code"], statuses(result)) == (
        "compile_error",
        4,
        ["compile_error", "not_run"],
    )
    session = client.open(stateful=True)
    client.run("x = 1", session=session)
    assert [file["path"] for file in client.run("# filename: a/b.s\ntrue", "scripted", session)["files"]] == ["a/b.s"]
    assert client.run("#build false", "scripted", session)["state_lost"] is False
    assert client.run("x", session=session)["blocks"][0]["value"] == "1"
    client.end(session)


def test_an_optional_language_runs_only_where_it_is_turned_on(client):
    reply = fenced(("extra", "echo ran"), ("cpp", "int main() {}"), ("go", "echo mine"))
    assert statuses(client.call("POST", "/v1/run", {"markdown": reply}).json()) == ["skipped", "skipped", "ok"]
    assert succeeded(client.call("POST", "/v1/run", {"markdown": reply, "profile": "more"}).json()) == "ran\nmine\n"
    assert "skips cpp" in client.call("POST", "/v1/run", {"markdown": fenced(("c++", "int x;"))}).json()["hint"]
    assert "use the profile 'polyglot'" in client.try_run("1", "cpp").json()["detail"]
    assert "has no 'gcc'" in client.run("int main() {}", "c", profile="more")["error"]
