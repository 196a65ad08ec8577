"""SandboxFusion's protocol, with its own client and with one like verl's."""

import asyncio
import base64
import contextlib
import hashlib
import resource
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
import sandbox_fusion
from daemon import Daemon
from fusion import doubling, score_all
from harness import BUILD, PATIENCE, PROGRAM, SCRIPTED, free_port, records, wait_for
from sandbox_fusion import RunCodeRequest

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@contextlib.contextmanager
def listening(docker, folder, binary=PROGRAM, server=None, **profile):
    daemon = Daemon(docker.socket, folder, binary)
    port = free_port()
    tenants = {name: {"tokens": [f"sha256:{hashlib.sha256(name.encode() * 8).hexdigest()}"]} for name in ("one", "two")}
    sections = {"tenants": tenants, "languages": {"cpp": SCRIPTED}}
    daemon.configure(
        {"listen": f"127.0.0.1:{port}"} | (server or {}), sections=sections, python={"preload": []}, **profile
    )
    daemon.url = lambda login=f"verl:{'one' * 8}@": f"http://{login}127.0.0.1:{port}/fusion"
    with daemon.running(address=("127.0.0.1", port)):
        yield daemon


@pytest.fixture(scope="module")
def daemon(docker, tmp_path_factory):
    with listening(docker, tmp_path_factory.mktemp("f")) as running:
        yield running


@pytest.fixture
def run(daemon):
    return lambda code, language="python", **fields: sandbox_fusion.run_code(
        RunCodeRequest(code=code, language=language, **fields), daemon.url(), max_attempts=1
    )


def post(url, **fields):
    return requests.post(f"{url}/run_code", json={"language": "python", "code": "pass"} | fields, timeout=PATIENCE)


@pytest.mark.parametrize(
    ("code", "language", "status", "return_code", "stdout"),
    [
        ("print(input())", "python", "Success", 0, "typed\n"),
        ("", "python", "Success", 0, ""),
        ("exit(0); assert False", "python", "Success", 0, ""),
        ("print(1); exit(3)", "python", "Failed", 3, "1\n"),
        ("print(1, flush=True)\nwhile True: pass", "python", "Failed", None, "1\n"),
        ("console.log(1)", "nodejs", "Success", 0, "1\n"),
        ("cat", "bash", "Success", 0, "typed"),
        ("rm -rf /", "bash", "Failed", 126, ""),
        ("cat", "cpp", "Success", 0, "typed"),
    ],
)
def test_the_real_client(run, code, language, status, return_code, stdout):
    reply = run(code, language, stdin="typed", run_timeout=1)
    assert (reply.status.value, reply.run_result.return_code, reply.run_result.stdout) == (status, return_code, stdout)
    assert reply.run_result.status.value == ("Finished" if return_code is not None else "TimeLimitExceeded")
    assert (reply.compile_result is None, reply.message) == (language != "cpp", "")


def test_its_asynchronous_call_and_pytest(daemon):
    request = RunCodeRequest(code="def test_it(): assert 1", language="pytest")
    reply = asyncio.run(sandbox_fusion.run_code_async(request, daemon.url(), max_attempts=1))
    assert (reply.status.value, "1 passed" in reply.run_result.stdout) == ("Success", True)


def test_a_build_that_fails_leaves_no_run(run):
    failed, late = run("#build echo no >&2; false", "cpp"), run("#build sleep 60", "cpp", compile_timeout=0.2)
    assert (failed.status.value, failed.compile_result.stderr, failed.run_result) == ("Failed", "no\n", None)
    assert (late.compile_result.status.value, late.compile_result.return_code, late.run_result) == (
        "TimeLimitExceeded",
        None,
        None,
    )


def test_files_go_in_and_come_back_also_after_a_failure(run):
    files = {"./in/a": base64.b64encode(b"\xff").decode(), "/tmp/b": "Yg==", "left-out": None}
    reply = run(
        "cat in/a /tmp/b >c; exit 1", "bash", files=files, fetch_files=["./c", "/tmp/b", "in", "left-out", "../x"]
    )
    assert {path: base64.b64decode(data) for path, data in reply.files.items()} == {"./c": b"\xffb", "/tmp/b": b"b"}


def test_long_output_is_whole(run):
    assert run("for n in range(300_000): print(n)").run_result.stdout.split() == list(map(str, range(300_000)))


def test_endless_output_is_the_programs_failure(run):
    reply = run("yes", "bash", run_timeout=PATIENCE)
    assert (reply.status.value, reply.run_result.return_code) == ("Failed", 137)


def test_verls_scores(daemon):
    cases = [("1", {"code": "print(1)"}), ("2", {"code": "print(1)", "memory_limit_MB": 10**6, "run_timeout": 10**4})]
    cases += [
        ("", {"code": "b'x' * (99 << 20)", "memory_limit_MB": 64}),
        ("", {"code": "while 1: 1", "run_timeout": 0.2}),
    ]
    cases += [("", {"code": "#build false", "language": "cpp", "new_field": 1})]
    assert score_all(daemon.url(), [(text, {"language": "python"} | body) for text, body in cases], 5) == [
        True,
        False,
        -2,
        -3,
        -4,
    ]


def test_a_build_is_shared_within_a_tenant_and_no_further(daemon):
    code = "#build od -An -N8 -tx8 /dev/urandom >stamp\ncat stamp; echo spoilt >stamp"
    logins = [f"a:{'one' * 8}@", f"{'one' * 8}:@", f"b:{'two' * 8}@"]
    first, again, other = (
        post(daemon.url(each), language="cpp", code=code).json()["run_result"]["stdout"] for each in logins
    )
    assert first == again != other


def test_tokens_and_bad_requests(daemon):
    assert requests.get(f"{daemon.url('')}/v1/ping", timeout=PATIENCE).json() == "pong"
    for login in ("", "verl:wrong@"):
        answer = post(daemon.url(login))
        assert (answer.status_code, "put it in the URL" in answer.json()["detail"]) == (401, True)
    assert requests.post(daemon.url().replace("fusion", "v1/run"), json={}, timeout=PATIENCE).status_code == 401
    for fields in (
        {"language": "cobol"},
        {"code": None},
        {"run_timeout": "soon"},
        {"files": {"../a": ""}},
        {"files": {"a": "?"}},
    ):
        assert post(daemon.url(), **fields).status_code == 422
    assert post(daemon.url(), files={"/etc/a": ""}).json()["status"] == "SandboxError"


@pytest.mark.long
def test_a_thousand_at_once(docker, tmp_path_factory):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    cases = [(text, body | {"compile_timeout": PATIENCE}) for text, body in doubling(1000)]
    with listening(
        docker, tmp_path_factory.mktemp("f"), BUILD / "sandpool-threads", {"queue_timeout": PATIENCE}, pool={"max": 6}
    ) as daemon:
        assert score_all(daemon.url(), cases, 1000) == [True] * 1000


def test_overload_waits_and_then_gets_504(docker, tmp_path_factory):
    server = {"queue_timeout": 3, "drain": 0}
    with (
        ThreadPoolExecutor(1) as threads,
        listening(docker, tmp_path_factory.mktemp("f"), server=server, pool={"min": 1, "max": 1}) as daemon,
    ):
        wait_for(lambda: post(daemon.url()).status_code == 200, "a sandbox")
        held = threads.submit(post, daemon.url(), code="import time; time.sleep(600)", run_timeout=600)
        wait_for(lambda: len(records(daemon.audit_log, event="start")) == 2, "the long run")
        answer = post(daemon.url())
        assert (answer.status_code, answer.elapsed.total_seconds() >= 3) == (504, True)
    assert held.result().status_code == 504
