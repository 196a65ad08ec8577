"""The HTTP API, and the command line as its client. Every exchange is held against the OpenAPI file."""

import base64
import contextlib
import http.client
import json
import random
import re
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import contract
import openapi_spec_validator
import pytest
from daemon import Answer, Daemon, serving
from harness import BUSYBOX, ROOT, background, free_port, paths, succeeded, wait_for


@pytest.fixture(scope="module", params=["docker", "podman"])
def daemon(request):
    engine = request.getfixturevalue(request.param)
    with serving(engine.socket, observer=contract.check, pool={"min": 1}, python={"preload": []}) as running:
        yield running


@pytest.fixture
def client(daemon):
    with contextlib.closing(daemon.client()) as connection:
        yield connection


@pytest.fixture
def session(client):
    opened = client.open()
    yield opened
    client.call("DELETE", f"/v1/sessions/{opened}")


def problem(answer, status, words):
    assert (answer.status, answer.json()["status"]) == (status, status), answer.body
    assert words in answer.json()["detail"]


def routes_in_the_source():
    source = "".join(
        (ROOT / f"src/front/api/{name}.c").read_text()
        for name in ("routes", "files", "processes", "contexts", "durable", "grade")
    )
    macros = {"": "", "SESSION": "/v1/sessions/{id}", "PROCESS": "/v1/sessions/{id}/processes/{number}"}
    macros["CONTEXTS"] = "/v1/sessions/{id}/contexts"
    found = re.findall(r'\{"([A-Z]+)", ([A-Z]*) ?(?:"(/\S+)")?,', source)
    return {(method, macros[macro] + rest.replace("?}", "}")) for method, macro, rest in found}


def test_the_openapi_file_is_valid():
    openapi_spec_validator.validate(contract.SPEC)
    # That leaves out the schemas of requests.
    bodies = [contract.PATHS[path][method.lower()].get("requestBody") for method, path in contract.OPERATIONS]
    schemas = [form["schema"] for body in bodies if body for form in body["content"].values() if "schema" in form]
    assert schemas
    for schema in schemas:
        contract.Validator.check_schema(schema)


def test_the_openapi_file_has_the_servers_routes(daemon, client):
    assert routes_in_the_source() == contract.OPERATIONS
    # The errors of these reach only E2B's clients, in their own forms.
    others = {*ROOT.glob("src/front/e2b/*"), ROOT / "src/session/watchers.c", ROOT / "src/http/follower.c"}
    source = "".join(file.read_text() for file in set(ROOT.glob("src/**/*.c")) - others)
    named = re.findall(r'(?:fail_named|call_refuse)\(\s*\w+,\s*\w+,\s*"(\w+)"', source)
    assert set(named) - set(contract.SPEC["components"]["schemas"]["Code"]["enum"]) == set()

    opened = client.open(name="contract", env={"A": "1"}, labels={"a": "b"}, idle=300)
    here, tried = f"/v1/sessions/{opened}", set()

    def call(method, route, body=None):
        answer = client.call(method, route, body)
        assert answer.status < 300, (method, route, answer.body)
        tried.add(contract.check(method, route, body, answer))
        return answer

    def begin(route, **headers):
        """For an answer that has no end."""
        with contextlib.closing(daemon.client()) as other:
            other.request("GET", route, headers=headers)
            with other.getresponse() as head:
                assert head.status < 300, route
                tried.add(contract.check("GET", route, None, Answer(head.status, head.headers, b"")))

    run = {"markdown": "```sh\necho > made\n```", "cwd": "/tmp", "env": {"B": "2"}}
    for route in ("/v1/run", "/v1/check", f"{here}/run"):
        call("POST", route, run)
    call("POST", "/v1/grade", {"language": "sh", "code": "cat", "tests": [{"stdin": "1", "stdout": "2"}]})
    assert call("POST", "/v1/sessions", {"name": "contract"}).status == 200

    call("PUT", f"{here}/folders/a")
    call("PUT", f"{here}/files/a/b", b"bytes")
    call("PUT", f"{here}/archive/copy", call("GET", f"{here}/archive/a").body)
    call("POST", f"{here}/move", {"from": "copy/b", "to": "c"})
    for route in ("files", "files/c?offset=1&length=2", "stat/%2Ftmp", "folders?depth=2"):
        call("GET", f"{here}/{route}")
    call("DELETE", f"{here}/files/a?recursive=true")
    begin(f"{here}/watch")

    context = f"{here}/contexts/{call('POST', f'{here}/contexts', {'language': 'js', 'cwd': 'web'}).json()['id']}"
    call("POST", f"{here}/run", {"blocks": [{"language": "py", "code": "display(1); 1 / 0"}], "context": "python"})
    call("GET", f"{here}/contexts")
    call("POST", f"{context}/restart")
    call("DELETE", context)

    server = "import socket; s = socket.create_server(('127.0.0.1', 8000)); open('up', 'w'); input(); input()"
    start = {"argv": ["python", "-c", server], "terminal": {"rows": 24, "columns": 80}}
    process = f"{here}/processes/{call('POST', f'{here}/processes', start).json()['number']}"
    wait_for(lambda: client.call("GET", f"{here}/stat/up").status == 200, "the server")
    begin(f"{here}/ports/8000", Connection="Upgrade", Upgrade="sandpool")
    call("POST", f"{process}/input", b"line\n")
    call("POST", f"{process}/resize", {"rows": 50, "columns": 132})
    call("POST", f"{process}/wait", {"timeout": 0})
    call("POST", f"{process}/signal", {"signal": "SIGCONT"})
    call("DELETE", process)
    for route in (f"{process}/output", process, f"{here}/processes", here, "/v1/sessions", "/v1/status"):
        call("GET", route)

    for action in ("checkpoint", "pause", "park", "resume", "cancel", "restart"):
        call("POST", f"{here}/{action}")
    call("POST", f"{here}/snapshots", {"name": "kept"})
    call("GET", "/v1/snapshots")
    call("DELETE", "/v1/snapshots/kept")
    client.end(call("POST", f"{here}/fork", {"count": 1}).json()["ids"][0])
    client.end(call("POST", "/v1/import", call("GET", f"{here}/export").body).json()["id"])
    for route in ("/v1/gc", "/v1/rotate"):
        call("POST", route)
    call("DELETE", here)
    for route in ("/v1/audit", "/metrics", "/healthz", "/readyz"):
        call("GET", route)
    assert tried == contract.OPERATIONS


def test_a_one_shot_run_carries_files_both_ways_and_keeps_none(client):
    sent = [{"path": "in/data", "base64": base64.b64encode(b"\0\xff").decode()}]
    result = client.run("cat in/data - > out; head -c 33M /dev/zero > large", "bash", files=sent, stdin="!", agent="a")
    assert [(file.get("base64"), file.get("omitted")) for file in result["files"]] == [(None, True), ("AP8h", None)]
    assert succeeded(client.run("ls -A | grep -v sandpool-block | wc -l", "bash")) == "0\n"


def test_a_session_keeps_files_and_lists_only_each_runs_changes(client, session):
    files = f"/v1/sessions/{session}/files"
    data = random.Random(1).randbytes(5 << 20)
    assert client.call("PUT", f"{files}/d/a%20b+%C3%A9", data).status == 204
    assert paths(
        client.run("cp 'd/a b+é' copy; ln copy twin; ln -s /etc/passwd link; ln -s /etc etc", "bash", session)
    ) == ["copy", "twin"]
    assert paths(client.run("cmp copy d/*", "bash", session)) == []
    assert client.call("GET", f"{files}/copy").body == data
    assert client.call("DELETE", f"{files}/twin").status == 204
    for _ in range(20):
        assert paths(client.run("printf 1 1<>copy", "sh", session)) == ["copy"]
    listed = {file["path"]: file["size"] for file in client.call("GET", files).json()["files"]}
    assert listed == {"copy": len(data), "d/a b+é": len(data)}
    for name, status in [
        ("absent", 404),
        ("link", 404),
        ("d", 404),
        ("etc/passwd", 400),
        ("d/../copy", 400),
        ("copy%00x", 404),
    ]:
        assert client.call("GET", f"{files}/{name}").status == status, name


def test_a_transfer_that_fails_loses_nothing(daemon, client, session):
    route = f"/v1/sessions/{session}/files/kept"
    client.call("PUT", route, b"old")
    client.run("head -c 120M /dev/zero > large", "bash", session)
    problem(client.call("PUT", route, bytes(20 << 20)), 413, "does not fit")
    for method, path, extra in [
        ("PUT", route, "Content-Length: 999999\r\n\r\nhalf"),
        ("GET", route.replace("kept", "large"), "\r\n"),
    ]:
        with raw(daemon, f"{method} {path} HTTP/1.1\r\nHost: x\r\n{extra}".encode()):
            wait_for(lambda: client.status()["sessions"][0]["busy"], "the transfer")
        wait_for(lambda: not client.status()["sessions"][0]["busy"], "its end")
    assert client.call("GET", route).body == b"old"
    assert succeeded(client.run("ls -A | grep -v sandpool-block", "bash", session)) == "kept\nlarge\n"


def raw(daemon, data):
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(60)
    connection.connect(str(daemon.socket))
    connection.sendall(data)
    return connection


def events(client, route, code):
    client.request(
        "POST", route, json.dumps({"blocks": [{"language": "bash", "code": code}]}), {"Accept": "text/event-stream"}
    )
    response = client.getresponse()
    assert response.headers["Content-Type"] == "text/event-stream"
    for line in response:
        if line.startswith(b"event: "):
            yield line[7:-1].decode(), json.loads(next(response).removeprefix(b"data: "))


def test_output_streams_as_events_until_a_cancel(daemon, client, session):
    stream = events(
        daemon.client(), f"/v1/sessions/{session}/run", r"echo one; sleep 0.2; printf '\377' >&2; sleep 600"
    )
    assert next(stream) == ("stdout", {"text": "one\n"})
    assert next(stream) == ("stderr", {"text": "\ufffd", "base64": "/w=="})
    assert client.call("POST", f"/v1/sessions/{session}/cancel").status == 204
    ((name, result),) = stream
    assert (name, result["status"], result["output"]) == ("result", "cancelled", "one\n\ufffd")
    assert succeeded(client.run("print(1)", session=session)) == "1\n"


@pytest.mark.parametrize("accept", ["application/json", "text/event-stream"])
def test_a_client_that_disconnects_cancels_its_run(daemon, client, session, accept):
    leaving = daemon.client()
    body = {"blocks": [{"language": "sh", "code": "sleep 500; touch late"}], "timeout": 600}
    leaving.request("POST", f"/v1/sessions/{session}/run", json.dumps(body), {"Accept": accept})
    wait_for(lambda: client.status()["sessions"][0]["busy"], "the run")
    leaving.close()
    assert succeeded(client.run("ls; pgrep sleep || echo none", "sh", session)) == "none\n"


def test_restart_ends_processes_and_keeps_files(client, session):
    client.run("touch kept; sleep 600 & until pgrep -x sleep; do :; done", "sh", session)
    assert succeeded(client.run("pgrep -c sleep", "sh", session)) == "1\n"
    assert client.call("POST", f"/v1/sessions/{session}/restart").status == 204
    assert succeeded(client.run("ls; pgrep sleep || echo none", "sh", session)) == "kept\nnone\n"


def test_a_sessions_runs_take_turns(daemon, client, session):
    code = "n=$(cat n || echo 0); sleep 0.01; echo $((n + 1)) > n"
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda _: daemon.client().run(code, "sh", session), range(16)))
    assert client.call("GET", f"/v1/sessions/{session}/files/n").body == b"16\n"


def test_an_ended_session_says_why(client, session):
    client.end(session)
    problem(client.try_run("1", session=session), 410, "it was closed")
    problem(client.try_run("1", session="0" * 32), 404, "no session")
    problem(
        client.call("POST", f"/v1/sessions/{session}/run", {"markdown": ""}, Accept="text/event-stream"), 410, "closed"
    )


BAD_BODIES = [
    (b"", 400, "either 'markdown' or 'blocks'"),
    (b'{"markdown": "', 400, "cut short"),
    (b'{"markdown": ""} x', 400, "follows its end"),
    (b"[1]", 400, "must be a JSON object"),
    (b"\0\xff", 400, "not valid JSON"),
    (b"[" * 100000, 400, "nesting too deep"),
    (b"[" + b"1," * 1000000, 413, "items"),
    (b'{"markdown": "\xff"}', 400, "not UTF-8"),
    ({"markdown": 1}, 400, "must be of type string"),
    ({"markdown": "", "image": "x"}, 400, "unknown field 'image'"),
    ({"blocks": [{"code": ""}]}, 400, "lacks the field 'language'"),
    ({"blocks": [{"language": "cobol", "code": ""}]}, 400, "unknown language"),
    ({"markdown": "", "profile": "default\0x"}, 400, "NUL"),
    ({"markdown": "", "timeout": -1}, 400, "timeout"),
    ({"markdown": "", "timeout": 601}, 413, "max_timeout"),
    ({"markdown": "", "files": [{"path": "../x", "base64": ""}]}, 400, "inside the workspace"),
    ({"markdown": "", "files": [{"path": "x", "base64": "*"}]}, 400, "not valid base64"),
]


def test_bad_requests_are_named(client):
    for body, status, words in BAD_BODIES:
        problem(client.call("POST", "/v1/run", body), status, words)
    problem(client.call("GET", "/v2/run"), 404, "no such route")
    assert client.call("GET", "/v1/run").headers["Allow"] == "POST"
    assert client.call("POST", "/v1/run", b'\xef\xbb\xbf{"markdown": ""}\r\n').json()["status"] == "no_code"


def test_slow_and_oversized_requests_are_refused_while_others_are_served(daemon, client):
    head = b"POST /v1/run HTTP/1.1\r\nHost: x\r\n"
    for data, status in [
        (head + b"Content-Length: 99999999999\r\n\r\n", b"413"),
        (b"nonsense\r\n\r\n", b""),
        (head + b"X: y\r\n" * 30000, b"431"),
    ]:
        with contextlib.suppress(ConnectionError), raw(daemon, data) as connection:
            assert status in connection.recv(100)
    slow = [raw(daemon, start) for start in (b"POST /", head + b"X: ", head + b"Content-Length: 9999\r\n\r\n") * 10]

    def drip():
        assert succeeded(client.run("import time; time.sleep(0.3); print(1)")) == "1\n"
        for connection in list(slow):
            try:
                connection.send(b"\t")
            except ConnectionError:
                connection.close()
                slow.remove(connection)
        return not slow

    wait_for(drip, "the slow clients to be dropped", 50)


def test_the_command_line_as_a_client(daemon):
    url = {"SANDPOOL_URL": f"unix:{daemon.socket}"}
    (daemon.folder / "data").write_bytes(bytes(range(256)))
    flags = ["run", "--lang", "sh", "--file", "data", "--stdin", "data", "--out", "out"]
    done = daemon.command(*flags, stdin=b"cat; cp data copy; echo no >&2; exit 3", **url)
    assert (done.returncode, done.stdout, done.stderr) == (3, bytes(range(256)), b"no\n")
    assert (daemon.folder / "out/copy").read_bytes() == bytes(range(256))
    result = json.loads(daemon.command("run", "--json", "--lang", "py", stdin=b"import absent", **url).stdout)
    assert (result["status"], result["blocks"][0]["exit_code"], "absent" in result["hint"]) == ("failed", 1, True)
    assert b"--profile in place of --image" in daemon.command("run", "--image", "x", **url).stderr

    argv = [daemon.binary, "run", "--lang", "sh", daemon.folder / "slow"]
    argv[-1].write_text("echo ready; sleep 600")
    with background(argv, env=url, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130


def test_the_session_and_status_commands(daemon):
    def output(*args, **options):
        done = daemon.command(*args, **options)
        assert (done.returncode, done.stderr) == (0, b"")
        return done.stdout.decode()

    opened = output("session", "open").strip()
    output("session", "upload", opened, "-", "a #?.txt", stdin=b"piped")
    assert output("run", "--session", opened, "--lang", "sh", "--out", "fetched", stdin=b"cat a* | tee b") == "piped"
    assert (daemon.folder / "fetched/b").read_text() == output("session", "download", opened, "a #?.txt") == "piped"
    output("session", "delete", opened, "b")
    assert output("session", "files", opened) == "SIZE  PATH\n5     a #?.txt\n"
    assert opened in output("session", "list")
    assert re.search(rf"STATE.*session .*{opened}.*queue: 0 waiting", output("status"), re.S)
    for action in ("cancel", "restart", "close"):
        output("session", action, opened)
    done = daemon.command("session", "files", opened)
    assert (done.returncode, done.stdout, b"it was closed" in done.stderr) == (125, b"", True)


def test_the_socket_is_its_owners_and_the_state_folder_one_daemons(daemon):
    assert (daemon.socket.stat().st_mode & 0o777, daemon.socket.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    assert b"another daemon is using" in daemon.command("serve").stderr
    assert daemon.command("status").returncode == 0


def test_tcp_needs_a_token(docker, tmp_path):
    port, token = free_port(), "0123456789abcdef"
    daemon = Daemon(docker.socket, tmp_path)
    daemon.configure(image=BUSYBOX, pool={"min": 0})
    assert b"needs a token" in daemon.command("serve", "--listen", f"127.0.0.1:{port}").stderr
    daemon.env["SANDPOOL_TOKEN"] = token
    with daemon.running("--listen", f"127.0.0.1:{port}", address=("127.0.0.1", port)):
        for route, offered, status in [
            ("/healthz", "", 200),
            ("/v1/status", "", 401),
            ("/v1/status", token[:-1], 401),
            ("/v1/status", token, 200),
        ]:
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                connection.request("GET", route, headers={"Authorization": f"Bearer {offered}"})
                assert connection.getresponse().status == status
        url = f"http://127.0.0.1:{port}/"
        assert (
            daemon.command("run", "--lang", "sh", stdin=b"echo hi", SANDPOOL_URL=url, SANDPOOL_TOKEN=token).stdout
            == b"hi\n"
        )
        assert b"SANDPOOL_TOKEN" in daemon.command("status", SANDPOOL_URL=url).stderr
