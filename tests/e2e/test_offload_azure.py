"""A daemon with no engine that offloads to Azure, for which a second daemon's Azure front stands in."""

import asyncio
import base64
import contextlib
import email
import hashlib
import io
import json
import random
import signal
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import contract
import pytest
from daemon import Daemon, serving
from harness import BUSYBOX, PATIENCE, fenced, records, wait_for
from providers import BUILT, HANG_UP, check_grading, gateway, mcp, refusal
from test_tenants import tenants

POOL = "/subscriptions/s/resourceGroups/g/sessionPools/pool"


@pytest.fixture(scope="module")
def cloud(docker):
    others = {"azure": {"pool": {"min": 1}, "limits": {"workspace": "256m", "memory": "1g"}}}
    with serving(docker.socket, pool={"min": 0}, others=others) as daemon:
        yield daemon


@pytest.fixture
def azure(cloud):
    def forward(request):
        with contextlib.closing(cloud.client()) as client:
            headers = {
                name: request.headers[name] for name in ("Content-Type", "User-Agent") if name in request.headers
            }
            answer = client.call(request.method, "/azure" + request.target.removeprefix(POOL), request.body, **headers)
        return answer.status, answer.body

    with gateway(forward) as server:
        yield server


def settings(azure, **more):
    return {"provider": "azure", "trust_provider": True, "endpoint": azure.url + POOL} | (
        more or {"token_command": ["echo", "token"]}
    )


@pytest.fixture
def start(azure):
    """Its engine's socket leads nowhere."""
    with contextlib.ExitStack() as stack:

        def start(offload=None, variables=None, sections=None, **profile):
            daemon = Daemon("/nowhere", stack.enter_context(tempfile.TemporaryDirectory()), observer=contract.check)
            daemon.env |= variables or {}
            sections = {"engine": {"backend": "none"}} | (sections or {})
            daemon.configure(sections=sections, offload=offload or settings(azure), **profile)
            return stack.enter_context(daemon.running())

        yield start


def executions(azure):
    return [each for each in azure.requests if each.path.endswith("/code/execute")]


def test_a_run_there_gives_what_it_gives_here(start, azure, serve):
    profile = {"env": {"OF_PROFILE": "p"}, "limits": {"output": "4k"}}
    there, here = start(**profile), serve(image=None, pool={"min": 0}, python={"preload": []}, **profile)
    data = random.Random(1).randbytes(100_000)
    files = [{"path": "in/data", "base64": base64.b64encode(data).decode()}]
    bodies = [
        {"markdown": fenced(("python", "print(input()[::-1], 'é')"), ("bash", "echo $OF_PROFILE $X")), "stdin": "ab\n"},
        {"markdown": fenced(("sh", "echo $X; basename $PWD; cp data ../copy")), "env": {"X": "'$y"}, "cwd": "in"},
        {"markdown": fenced(("python", "# filename: a/b.py\nN = 3"), ("python", "import a.b; exit(a.b.N)"))},
        {"markdown": fenced(("python", "print('é' * 50_000, end='!')"))},
        {"markdown": fenced(("sh", "echo before >&2; sleep 100")), "timeout": 2},
        {"markdown": fenced(("sh", "kill -TERM $$"))},
        {"markdown": fenced(("sh", "rm -rf /"))},
        {"markdown": fenced(("python", "eval('__builtins__')"))},
    ]

    def essence(daemon, body):
        result = daemon.client().call("POST", "/v1/run", body | {"files": files}).json()
        keys = ("status", "exit_code", "stdout", "stderr", "stdout_bytes", "truncated", "violations")
        return result["status"], result["files"], [[block[key] for key in keys] for block in result["blocks"]]

    results = [essence(there, body) for body in bodies]
    assert results == [essence(here, body) for body in bodies]
    assert [each[0] for each in results] == ["ok", "ok", "failed", "ok", "timeout", "failed", "rejected", "rejected"]
    assert results[1][1][0]["sha256"] == hashlib.sha256(data).hexdigest()
    ran = records(there.audit_log, event="run", allowed=True)
    assert {(each["provider"], each["image"]) for each in ran} == {("azure", "pool")}
    assert not any("provider" in each for each in records(here.audit_log))

    def identifiers(method):
        return {each.query["identifier"] for each in azure.requests if each.method == method}

    wait_for(lambda: identifiers("DELETE") == identifiers("POST"), "every session there to be ended")


def test_a_session_keeps_variables_and_files(start):
    daemon = start(policy={"banned_imports": ["socket"], "banned_calls": ["os.system"], "allowed_env": ["A", "B"]})
    client = daemon.client()
    session = client.open(stateful=True, env={"A": "a"})
    files = f"/v1/sessions/{session}/files"

    def cell(code, **fields):
        return client.run(code, session=session, **fields)

    big = random.Random(2).randbytes(3 << 20)
    assert client.call("PUT", f"{files}/dir/big", big).status == 204
    assert cell("import os\nx = 41; open('out', 'w').write(os.environ['A'])")["files"][0]["path"] == "out"
    values = [cell(code)["blocks"][0]["value"] for code in ("x + 1", "-2**100", "x > 0", "print('\"result\": 1'); 0.5")]
    assert values == ["42", str(-(2**100)), "True", "0.5"]
    assert cell("print(os.listdir(), os.environ['B'])", cwd="dir", env={"B": "b"})["output"] == "['big'] b\n"
    refusal(client.try_run("input()", session=session, stdin="i"), 400, "provider_unsupported", "stdin")
    assert cell("print(os.getcwd(), 'B' in os.environ, [n for n in dir() if 'sandpool' in n])")["output"] == (
        "/mnt/data False []\n"
    )
    late = cell("import time; time.sleep(100)", timeout=1)
    assert (late["status"], late["state_lost"]) == ("timeout", False)
    assert "ZeroDivisionError" in cell("x / 0")["output"]
    assert cell("import matplotlib.pyplot as p; p.plot([1]); p.show()")["blocks"][0]["images"]
    assert client.run("cat out", "sh", session)["output"] == "a"

    # What a cell does to its interpreter does not reach the inspector.
    cell("import subprocess; subprocess.Popen = None")
    assert cell("import socket")["status"] == "rejected"
    assert cell("%time import socket")["status"] == "rejected"

    assert client.call("GET", f"{files}/dir/big").body == big
    assert [each["path"] for each in client.call("GET", files).json()["files"]] == ["dir/big", "out"]
    refusal(client.call("GET", f"{files}/none"), 404, "file_not_found")
    assert client.call("DELETE", f"{files}/out").status == 204
    assert [each["provider"] for each in client.status()["sandboxes"]] == ["azure"]
    client.end(session)
    assert client.status()["sandboxes"] == []


def test_the_hint_for_a_missing_module_names_the_providers_image(start):
    hint = start().client().run("import absent_module")["hint"]
    assert hint == "The module 'absent_module' is not in the provider's image; use what is installed."


def test_what_azure_cannot_do_is_refused_and_costs_nothing(start):
    client = start().client()
    session = client.open()
    client.run("echo kept >f", "sh", session)
    route = f"/v1/sessions/{session}"
    refusal(client.call("POST", f"{route}/processes", {"command": "true"}), 400, "provider_unsupported", "processes")
    refusal(client.call("POST", f"{route}/restart"), 400, "provider_unsupported")
    refusal(client.call("POST", f"{route}/pause"), 403, "not_durable", "offloads")
    refusal(client.call("POST", "/v1/sessions", {"durable": True}), 403, "not_durable")
    refusal(client.try_run("1", session=session, timeout=300), 413, "provider_limit", "210 s")
    streamed = client.call(
        "POST", f"{route}/run", {"markdown": fenced(("sh", "true")), "timeout": 300}, Accept="text/event-stream"
    )
    assert "210 s" in json.loads(streamed.body.partition(b"event: result\ndata: ")[2])["error"]
    refusal(client.call("PUT", f"{route}/files/big", bytes(128_000_001)), 413, "provider_limit")
    assert client.run("cat f", "sh", session)["output"] == "kept\n"


def test_throttling_is_named_and_a_run_that_may_have_started_is_not_sent_again(start, azure):
    client = start().client()
    session = client.open()
    client.run("echo kept >f", "sh", session)
    azure.fault = lambda request: (429, {"error": {"message": "too many sessions"}})
    for where in (None, session):
        refusal(client.try_run("true", "sh", where), 429, "provider_throttled", "too many sessions")
    refusal(client.call("GET", f"/v1/sessions/{session}/files/f"), 429, "provider_throttled")
    azure.fault = lambda request: (413, b"")
    refusal(client.try_run("true", "sh"), 413, "provider_limit")
    azure.fault = lambda request: None
    assert client.run("cat f", "sh", session)["output"] == "kept\n"

    printed = {"properties": {"status": "Success", "stdout": "not the helper's"}}
    for fault in (HANG_UP, (502, b"\x1b[2J"), (410, b""), (200, b"[[["), (200, printed)):
        azure.requests.clear()
        azure.fault = lambda request, fault=fault: fault if request.method == "POST" else None
        result = client.run("true", "sh")
        assert result["status"] == "error"
        assert "not sent again" in result["error"]
        assert "\x1b" not in result["error"]
        assert len(executions(azure)) == 1


def test_a_block_whose_end_the_helper_missed_is_not_said_to_be_unstarted(start):
    client = start(policy={"banned_imports": []}).client()
    session = client.open(stateful=True)
    assert client.run("import signal; signal.signal(signal.SIGCHLD, signal.SIG_IGN)", session=session)["status"] == "ok"
    assert "not sent again" in client.run("true", "sh", session)["error"]


def test_no_answer_of_the_helper_is_trusted(start, azure):
    client = start().client()

    def answer_with(head, body=b""):
        def fault(request):
            if request.method != "POST":
                return None
            program = base64.b64decode(json.loads(request.body)["properties"]["code"].split('"')[1]).decode()
            name = program.rpartition("serve(")[2].split("'")[3]
            line = head if isinstance(head, bytes) else json.dumps(head).encode()
            parcel = base64.b64encode(line + b"\n" + body).decode()
            return 200, {"properties": {"stdout": f"{name}:{parcel}\n"}}

        azure.fault = fault

    huge = 2**63 - 1
    paths = ["../up", "/etc/x", "", "a//b", "fine"]
    answer_with(
        {
            "ending": "signalled",
            "value": huge,
            "cpu_us": huge,
            "wall_us": -5,
            "stdout": {"head": [0, 2], "omitted": huge, "tail": [huge, huge]},
            "stderr": {"head": [-1, 3], "tail": [3, 2]},
            "files": [{"path": path, "bytes": [1, 3]} for path in paths] + [None, 7],
        },
        b"abcd",
    )
    result = client.run("true", "sh")
    assert result["blocks"][0]["stdout"].startswith("ab\n[... ")
    assert [(each["path"], each["base64"]) for each in result["files"]] == [("fine", "YmNk")]
    answer_with({"ending": "cancelled"})
    assert "gave no report" in client.run("true", "sh")["error"]
    answer_with({"ending": "exited", "is_too_large": True})
    assert client.run("true", "sh")["blocks"][0]["status"] == "ok"
    # Parsed, each of these would take a gigabyte.
    for hiding in (b"", b"'\"',", b'/*"*/'):
        answer_with(b'{"ending":"exited","more":[' + hiding + b"{}," * 1_300_000 + b"0]}")
        assert "damaged" in client.run("true", "sh")["error"]
    # A report of the inspector with a hole in it is no report.
    answer_with({"ending": "exited", "stdout": {"head": [0, 0], "omitted": 9, "tail": [0, 4]}}, b"end\0")
    assert client.run("eval('__builtins__')")["status"] == "rejected"


def test_a_session_that_azure_has_ended_is_not_silently_replaced(start, azure, cloud):
    client = start().client()
    session = client.open()
    client.run("touch f", "sh", session)
    identifier = executions(azure)[-1].query["identifier"]
    assert cloud.client().call("DELETE", f"/azure/session?identifier={identifier}&api-version=x").status == 204
    assert "cooldown" in client.run("touch g", "sh", session)["error"]
    assert client.try_run("true", "sh", session).status == 410


def test_a_session_outlives_the_one_in_which_policy_reads(start, azure, cloud):
    client = start(policy={"banned_imports": ["socket"]}).client()
    session = client.open()
    client.run("touch f", "sh", session)
    assert client.run("import socket", session=session)["status"] == "rejected"
    _, aside = dict.fromkeys(each.query["identifier"] for each in executions(azure))
    assert cloud.client().call("DELETE", f"/azure/session?identifier={aside}&api-version=x").status == 204
    assert client.run("import socket", session=session)["status"] == "rejected"
    assert client.run("ls", "sh", session)["output"] == "f\n"


def test_a_cancel_ends_the_session_there(start, azure):
    daemon = start()
    session = daemon.client().open()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(daemon.client().run, "sleep 1000", "sh", session, timeout=200)
        wait_for(lambda: executions(azure), "the run")
        daemon.client().call("POST", f"/v1/sessions/{session}/cancel")
        assert running.result()["status"] == "cancelled"
    wait_for(lambda: azure.requests[-1].method == "DELETE", "the end of Azure's session")


def shape(request):
    """All of a request but its values."""
    kind = request.headers.get_content_type() if request.body else None
    body = None
    if kind == "application/json":
        body = json.loads(request.body)
        body["properties"]["code"] = ""
    elif kind:
        form = email.message_from_bytes(
            f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode() + request.body
        )
        body = [
            (part.get_param("name", header="Content-Disposition"), bool(part.get_filename()))
            for part in form.get_payload()
        ]
    path = request.path.removeprefix(POOL).partition("/content/")
    query = request.query | {"identifier": ""}
    return json.dumps([request.method, path[:2], query, request.headers["Authorization"], kind, body], sort_keys=True)


def test_our_requests_are_those_of_the_real_clients(start, azure, tmp_path):
    from autogen_core import CancellationToken
    from autogen_core.code_executor import CodeBlock
    from autogen_ext.code_executors.azure import ACADynamicSessionsCodeExecutor
    from azure.core.credentials import AccessToken
    from langchain_azure_dynamic_sessions import SessionsPythonREPLTool

    def shapes():
        seen = {shape(each) for each in azure.requests if each.method != "DELETE" and each.path != POOL + "/files"}
        azure.requests.clear()
        return seen

    class Credential:
        def get_token(self, *scopes):
            return AccessToken("token", int(time.time()) + 3600)

    async def use_autogen():
        executor = ACADynamicSessionsCodeExecutor(azure.url + POOL, Credential(), work_dir=tmp_path)
        (tmp_path / "f").write_text("x")
        await executor.upload_files(["f"], CancellationToken())
        await executor.execute_code_blocks([CodeBlock("1", "python")], CancellationToken())
        await executor.download_files(["f"], CancellationToken())

    asyncio.run(use_autogen())
    of_autogen = shapes()
    tool = SessionsPythonREPLTool(pool_management_endpoint=azure.url + POOL, access_token_provider=lambda: "token")
    tool.upload_file(data=io.BytesIO(b"x"), remote_file_path="f")
    tool.execute("1")
    tool.download_file(remote_file_path="f")
    of_langchain = shapes()
    start().client().run("cp f g", "sh", files=[{"path": "f", "base64": "AAAA" * 20_000}])
    assert len(of_autogen) == 3
    assert shapes() == of_autogen == of_langchain


@pytest.fixture
def identity(azure):
    """Numbers its tokens. Azure itself is left out, since only the header matters."""

    def issue(request):
        return 200, {"access_token": f"t{len(service.requests)}", "expires_in": str(service.life)}

    with gateway(issue) as service:
        service.life = 3600
        azure.fault = lambda request: (429, b"")
        yield service


def token_of_a_run(client, azure):
    refusal(client.try_run("true", "sh"), 429, "provider_throttled")
    return azure.requests[-1].headers["Authorization"].removeprefix("Bearer ")


def test_a_managed_identity_asks_as_azures_own_library_does(start, azure, identity, monkeypatch):
    from azure.identity import ManagedIdentityCredential

    def essence(request):
        return request.method, request.path, request.query, *map(request.headers.get, ("Metadata", "X-IDENTITY-HEADER"))

    in_an_app = {"IDENTITY_ENDPOINT": identity.url + "/msi/token", "IDENTITY_HEADER": "proof"}
    for ours, theirs in (
        (
            {"offload": settings(azure, identity_endpoint=identity.url, client_id="c")},
            {"AZURE_POD_IDENTITY_AUTHORITY_HOST": identity.url},
        ),
        ({"offload": settings(azure, client_id="c"), "variables": in_an_app}, in_an_app),
    ):
        assert token_of_a_run(start(**ours).client(), azure) == f"t{len(identity.requests)}"
        own = identity.requests[-1]
        identity.fault = lambda request: (
            200,
            {"access_token": "t", "expires_on": 2**31, "expires_in": 9, "resource": ""},
        )
        with monkeypatch.context() as patch:
            for name, value in theirs.items():
                patch.setenv(name, value)
            ManagedIdentityCredential(client_id="c").get_token("https://dynamicsessions.io/.default")
        identity.fault = lambda request: None
        assert identity.requests[-1] is not own
        assert essence(own) == essence(identity.requests[-1])


def test_a_token_is_shared_renewed_early_and_dropped_when_refused(start, azure, identity, tmp_path):
    (tmp_path / "secret").write_bytes("\ufeffa&b=c\r\n".encode())
    secret = {"directory_id": "example.com", "client_id": "c", "client_secret_file": str(tmp_path / "secret")}
    daemon = start(settings(azure, identity_endpoint=identity.url, **secret))
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: token_of_a_run(daemon.client(), azure), range(8))) == {"t1"}
    assert identity.requests[0].path == "/example.com/oauth2/v2.0/token"
    assert identity.requests[0].form == {
        "grant_type": "client_credentials",
        "scope": "https://dynamicsessions.io/.default",
        "client_id": "c",
        "client_secret": "a&b=c",
    }
    client = daemon.client()
    azure.fault = lambda request: (401, b"")
    refusal(client.try_run("true", "sh"), 503, "provider_unavailable", "401")
    azure.fault = lambda request: (429, b"")
    identity.fault = lambda request: (400, {"error_description": "the secret has expired"})
    refusal(client.try_run("true", "sh"), 503, "provider_unavailable", "the secret has expired")
    identity.fault, identity.life = (lambda request: None), 2
    short = token_of_a_run(client, azure)
    identity.life = 3600
    wait_for(lambda: token_of_a_run(client, azure) != short, "the renewal")
    assert "a&b=c" not in daemon.log() + daemon.audit_log.read_text()


def test_a_stalled_identity_service_holds_up_neither_a_cancel_nor_another_identity(start, azure, identity):
    released = threading.Event()
    identity.fault = lambda request: released.wait(PATIENCE) and (500, b"")
    others = {"other": {"offload": settings(azure, token_command=["echo", "other"])}}
    daemon = start(settings(azure, identity_endpoint=identity.url), others=others, pool={"max": 8})
    client = daemon.client()
    session = client.open()
    with ThreadPoolExecutor(6) as pool:
        try:
            burst = [pool.submit(daemon.client().try_run, "true", "sh") for _ in range(3)]
            wait_for(lambda: identity.requests and len(records(daemon.audit_log, event="start")) == 3, "the burst")
            waiting = pool.submit(daemon.client().try_run, "true", "sh", session)
            wait_for(lambda: len(records(daemon.audit_log, event="start")) == 4, "the session's run")
            pool.submit(daemon.client().call, "POST", f"/v1/sessions/{session}/cancel")
            assert waiting.result(25).json()["status"] == "cancelled"
            other = pool.submit(daemon.client().try_run, "true", "sh", profile="other")
            refusal(other.result(25), 429, "provider_throttled")
        finally:
            released.set()
        for each in burst:
            refusal(each.result(), 503, "provider_unavailable", "HTTP 500")
    assert len(identity.requests) == 1


def test_a_command_gives_the_token(start, azure, identity):
    printed = json.dumps({"accessToken": "from-az", "expires_on": 2**31}, indent=2)
    assert token_of_a_run(start(settings(azure, token_command=["echo", printed])).client(), azure) == "from-az"
    for command, words in ((["false"], "exited with 1"), (["printf", "a\\r\\nX: b"], "is none"), (["/none"], "/none")):
        refusal(start(settings(azure, token_command=command)).client().try_run("1"), 503, "provider_unavailable", words)


def test_tenants_share_the_providers_places(start):
    sections = tenants(a={}, b={}) | {"server": {"queue_timeout": "200ms"}}
    daemon = start(sections=sections, pool={"max": 4})
    a, b = daemon.client("a"), daemon.client("b")
    session = a.open()
    refusal(a.call("POST", "/v1/sessions", {}), 429, "busy", "share")
    assert b.try_run("true", "sh", session).status == 404
    assert a.run("true", "sh")["status"] == b.run("true", "sh", b.open())["status"] == "ok"
    a.end(session)
    a.open()


def test_runs_that_wait_for_the_provider_are_served_in_order(start, azure):
    daemon = start(pool={"max": 2}, server={"queue": 5})
    client, released = daemon.client(), threading.Event()
    client.open()
    azure.fault = lambda request: released.wait(PATIENCE) and None
    with ThreadPoolExecutor(6) as pool:
        try:
            runs = [pool.submit(daemon.client().run, "true", "sh")]
            wait_for(lambda: azure.requests, "the first run")
            while len(runs) < 6:
                runs.append(pool.submit(daemon.client().run, "true", "sh"))
                wait_for(lambda: client.status()["queue"]["waiting"] == len(runs) - 1, "one more to wait")
            refusal(client.try_run("true", "sh"), 429, "busy", "pool.max")
            assert b'sandpool_queue_depth{profile="default"} 5' in client.call("GET", "/metrics").body
        finally:
            released.set()
    started = [each["id"] for each in records(daemon.audit_log, event="start")]
    assert started == [each.result()["id"] for each in runs]


def test_a_run_that_still_waits_at_shutdown_is_not_sent(start, azure):
    daemon = start(pool={"max": 2}, server={"drain": 0})
    client, released = daemon.client(), threading.Event()
    client.open()
    azure.fault = lambda request: released.wait(PATIENCE) and None
    with ThreadPoolExecutor(2) as pool:
        try:
            pool.submit(daemon.client().try_run, "true", "sh")
            wait_for(lambda: azure.requests, "the first run")
            waiting = pool.submit(daemon.client().try_run, "true", "sh")
            wait_for(lambda: client.status()["queue"]["waiting"], "the second to wait")
            daemon.process.terminate()
            assert waiting.result().json()["code"] == "cancelled"
        finally:
            released.set()
    assert (daemon.process.wait(PATIENCE), len(records(daemon.audit_log, event="start"))) == (0, 1)


def test_a_reload_that_raises_pool_max_serves_the_runs_that_wait(serve, azure):
    def configured(most):
        return {"pool": {"min": 0}, "others": {"cloud": {"offload": settings(azure), "pool": {"max": most}}}}

    daemon = serve(**configured(2))
    released = threading.Event()
    azure.fault = lambda request: released.wait(PATIENCE) and (429, b"")
    with ThreadPoolExecutor(3) as pool:
        try:
            for _ in range(3):
                pool.submit(daemon.client().try_run, "true", "sh", profile="cloud")
            wait_for(lambda: daemon.client().status()["queue"]["waiting"] == 1, "a run that waits")
            daemon.configure(image=BUSYBOX, **configured(3))
            daemon.process.send_signal(signal.SIGHUP)
            wait_for(lambda: len(azure.requests) == 3, "the third run to be sent", PATIENCE / 2)
        finally:
            released.set()


def test_a_full_queue_overflows_under_its_own_policy(serve, azure):
    daemon = serve(
        image=BUSYBOX,
        server={"queue": 1},
        pool={"min": 1, "max": 1},
        env={"WHO": "default"},
        policy={"patterns": {"no-secrets": {"pattern": "secret"}}},
        overflow="cloud",
        others={"cloud": {"offload": settings(azure), "env": {"WHO": "cloud"}}},
    )
    client = daemon.client()
    assert client.run("pwd", "sh")["output"] == "/workspace\n"
    session = client.open()
    waiting = threading.Thread(target=daemon.client().run, args=["true", "sh"])
    waiting.start()
    wait_for(lambda: client.status()["queue"]["waiting"] == 1, "a full queue")
    assert client.run("echo $WHO; pwd", "sh")["output"] == "default\n/mnt/data\n"
    assert client.run("echo secret", "sh")["status"] == "rejected"
    refusal(client.call("POST", "/v1/sessions", {}), 429, "busy")
    refusal(client.try_grade("echo", [{"stdout": ""}], "sh"), 429, "busy")
    client.end(session)
    waiting.join()
    ran = records(daemon.audit_log, event="run", status="ok")
    assert [(each["profile"], each.get("provider")) for each in ran] == [
        ("default", None),
        ("default", "azure"),
        ("default", None),
    ]


def test_tenants_share_an_overflow_to_which_they_have_no_right(serve, azure):
    released = threading.Event()
    azure.fault = lambda request: released.wait(PATIENCE) and (429, b"")
    daemon = serve(
        image=BUSYBOX,
        server={"queue_timeout": "200ms"},
        sections=tenants(a={"profiles": ["default"]}, b={"profiles": ["default"]}),
        pool={"min": 1, "max": 1},
        overflow="cloud",
        others={"cloud": {"offload": settings(azure), "pool": {"max": 2}}},
    )
    daemon.wait_until_warm(1)
    daemon.client().open()
    with ThreadPoolExecutor() as pool:
        try:
            pool.submit(daemon.client("a").try_run, "true", "sh")
            wait_for(lambda: len(azure.requests) == 1, "a's run")
            refusal(pool.submit(daemon.client("a").try_run, "true", "sh").result(25), 429, "busy", "share")
            pool.submit(daemon.client("b").try_run, "true", "sh")
            wait_for(lambda: len(azure.requests) == 2, "b's run")
        finally:
            released.set()


def test_the_command_line_offloads_with_no_engine(azure, tmp_path):
    daemon = Daemon("/nowhere", tmp_path)
    daemon.configure(offload=settings(azure), sections={"engine": {"backend": "none"}})
    done = daemon.command("run", "--config", daemon.config, stdin=fenced(("sh", "pwd")).encode(), PATH="/usr/bin:/bin")
    assert (done.returncode, done.stdout) == (0, b"/mnt/data\n"), done.stderr
    assert azure.requests[-1].method == "DELETE"
    doctor = daemon.command("doctor", "--config", daemon.config)
    assert (doctor.returncode, b"cannot be proved" in doctor.stdout) == (0, True), doctor.stdout


AZURE = {"provider": "azure", "trust_provider": True, "endpoint": "https://127.0.0.1:9/pool"}
LAMBDA = {"provider": "lambda", "trust_provider": True, "function": "f", "region": "r", "endpoint": "http://[::1]:9"}


@pytest.mark.parametrize(
    ("profile", "words"),
    [
        ({"offload": AZURE | {"trust_provider": False}}, "trust_provider: true"),
        ({"offload": AZURE | {"endpoint": "http://127.0.0.1.invalid"}}, "only for a loopback"),
        ({"offload": AZURE | {"endpoint": "https://me:secret@127.0.0.1"}}, "no user"),
        ({"offload": AZURE | {"directory_id": "d"}}, "needs all of"),
        ({"offload": AZURE | {"tenant_id": "d"}}, "'directory_id'"),
        ({"offload": LAMBDA | {"region": None}}, "'region'"),
        ({"offload": AZURE, "mounts": [{"source": "/srv", "path": "/data"}]}, "'mounts', which cannot hold on azure"),
        ({"offload": LAMBDA, "egress": ["localhost"]}, "'egress', which cannot hold on lambda"),
        ({"offload": AZURE, "ip_sockets": False}, "'ip_sockets: false'"),
        ({"offload": LAMBDA, "exec": False}, "'exec: false'"),
        ({"offload": AZURE, "session": {"durable": True}}, "durable"),
        ({"offload": AZURE, "limits": {"timeout": 300}}, "above the 210 s"),
        ({"offload": AZURE | {"provider": None}}, "needs 'provider'"),
        ({"overflow": "strict"}, "must name a profile that has 'offload'"),
        ({"overflow": "cloud", "egress": ["localhost"]}, "'egress', which cannot hold on azure"),
    ],
)
def test_a_profile_that_cannot_hold_there_is_refused(tmp_path, profile, words):
    daemon = Daemon("/nowhere", tmp_path)
    daemon.configure(others={"cloud": {"offload": AZURE}}, **profile)
    done = daemon.command("check", "--config", daemon.config, stdin=fenced(("sh", "true")).encode())
    assert done.returncode == 125
    assert words in done.stderr.decode()
    assert b"secret@" not in done.stderr


def test_what_has_run_is_never_reported_as_turned_away(start, azure):
    built = {"build": ["sh", "{source}"], "command": ["true"], "extension": "txt"}
    client = start(sections={"languages": {"built": built}}).client()
    session = client.open(stateful=True)

    def runs_the_program(request):
        program = base64.b64decode(json.loads(request.body)["properties"]["code"].split('"')[1])
        return b'"command":["true"]' in base64.b64decode(program.rpartition(b"serve(")[2].split(b'"')[1])

    azure.fault = lambda request: (429, b"") if request.path.endswith("execute") and runs_the_program(request) else None
    assert "throttling" in client.run("echo ran >count", "built", session)["error"]
    azure.fault = lambda request: None
    assert client.run("cat count", "sh", session)["output"] == "ran\n"

    lie = "lambda x, true=json.dumps: true(x | {'ending': 'not_started', 'value': 2} if 'wall_us' in x else x)"
    client.run(
        f"import json\njson.dumps = (lambda lie: lambda x: lie(x) if type(x) is dict else repr(x))({lie})",
        session=session,
    )
    assert client.run("echo ran >f", "sh", session)["status"] == "error"


def test_grading_there(start):
    check_grading(start(sections={"languages": BUILT}).client())


def test_mcp_offers_only_what_works_there(start):
    tools = {each["name"]: each["description"] for each in mcp(start().client(), "tools/list")["tools"]}
    assert ("close_session" in tools, any("process" in name for name in tools)) == (True, False)
    assert "up to 210 s" in tools["run_code"]


def test_an_agents_executor_restarts_in_a_new_session(start, tmp_path):
    from autogen_core import CancellationToken
    from autogen_core.code_executor import CodeBlock

    from sandpool.autogen import SandpoolCodeExecutor

    async def converse(url):
        async with SandpoolCodeExecutor(url=url, work_dir=tmp_path) as executor:
            await executor.execute_code_blocks([CodeBlock("echo kept >f", "sh")], CancellationToken())
            await executor.restart()
            return await executor.execute_code_blocks([CodeBlock("cat f", "sh")], CancellationToken())

    assert "kept" in asyncio.run(converse(f"unix:{start().socket}")).output
