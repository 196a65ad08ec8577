"""JSON and config files that are broken, or that cost far more than their size."""

import contextlib
import json
import re
import tempfile
from pathlib import Path

import pytest
from daemon import Daemon, serving
from harness import BUILD, BUSYBOX, free_port

MIB = 1 << 20


@pytest.fixture(scope="module")
def daemon(docker):
    with serving(docker.socket, image=BUSYBOX, pool={"min": 0}) as running:
        yield running


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('{\n  "é": 1,\n  "é" 2}', "at line 3, column 7"),
        ('{"code":\u00a0""}', "at line 1, column 9, which has a no-break space (U+00A0)"),
        ('{"code": "a",\r\n', "it is cut short at line 2, column 1"),
        ("{} {}", "something follows its end at line 1, column 4"),
        ('{"code": "' + "x" * MIB + '",\n\n ?}', "at line 3, column 2"),
    ],
    ids=len,
)
def test_bad_json_is_reported_with_its_place_on_every_front(daemon, body, words):
    for route in (
        "/v1/run",
        "/v1/sessions",
        "/mcp",
        "/azure/executions?identifier=a",
        "/azure/code/execute?identifier=a",
    ):
        with contextlib.closing(daemon.client()) as client:
            answer = client.call("POST", route, body.encode())
        assert (answer.status, words in answer.json()["detail"]) == (400, True), (route, answer.body)


def test_bad_json_on_stdio_is_reported_with_its_place(daemon):
    done = daemon.command("mcp", stdin=b'{"id" 1}\n{"id": 1', SANDPOOL_URL=f"unix:{daemon.socket}")
    first, last = (json.loads(line) for line in done.stdout.splitlines())
    assert (first["error"]["code"], "id" in first, "line 1, column 7" in first["error"]["message"]) == (
        -32700,
        False,
        True,
    )
    assert "cut short at line 1, column 9" in last["error"]["message"]


def repeated(item, count):
    return "[" + ",".join([item] * count) + "]"


NESTED = '{"":' * 14 + "{}" + "}" * 14
COSTLY = {
    "nested objects": lambda count: repeated(NESTED, count),
    "after a quote in a key": lambda count: "{'\"':" + repeated("{}", count) + "}",
    "nested arrays": lambda count: repeated("[" * 14 + "]" * 14, count),
    "fractions": lambda count: repeated("0.0", count),
    "members": lambda count: "{" + ",".join(f'"{number:x}":0.0' for number in range(count)) + "}",
    "eleven members": lambda count: repeated("{" + ",".join(f'"{key}":0' for key in "abcdefghijk") + "}", count),
    "after a long text": lambda count: '["' + "x" * MIB + '",' + repeated("{}", count) + "]",
}


def memory(process, field):
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) << 10


@pytest.mark.parametrize("shape", COSTLY)
def test_no_body_takes_more_than_20_times_its_size(docker, daemon, shape):
    def status(server, count):
        with contextlib.closing(server.client()) as client:
            return client.call("POST", "/v1/check", COSTLY[shape](count)).status

    parsed, refused = 1, 1 << 17
    while refused - parsed > parsed // 50 + 1:
        middle = (parsed + refused) // 2
        parsed, refused = (parsed, middle) if status(daemon, middle) == 413 else (middle, refused)
    with serving(docker.socket, BUILD / "sandpool", image=BUSYBOX, pool={"min": 0}) as plain:
        assert status(plain, 1) == 400
        before = memory(plain.process, "VmRSS")
        assert status(plain, parsed) == 400
        assert memory(plain.process, "VmHWM") - before <= 9 * MIB + 20 * len(COSTLY[shape](parsed))


@pytest.mark.parametrize("more", [{}, {"executable": True}])
def test_the_most_files_and_blocks_fit_in_a_body(daemon, more):
    files = [{"path": f"{number:x}", "base64": ""} | more for number in range(10000)]
    body = json.dumps({"files": files, "blocks": [{"language": "sh", "code": ":"}] * 1000}, separators=(",", ":"))
    with contextlib.closing(daemon.client()) as client:
        answer = client.call("POST", "/v1/check", body)
    assert (answer.status, answer.json()["status"]) == (200, "ok")


@pytest.mark.parametrize("text", ["profiles: [", "colour: red", "server: {token_file: /absent}"])
def test_a_broken_config_does_not_stop_a_client_that_was_given_a_url(daemon, tmp_path, text):
    (tmp_path / "broken.yaml").write_text(text)
    env = {"SANDPOOL_CONFIG": str(tmp_path / "broken.yaml"), "SANDPOOL_URL": f"unix:{daemon.socket}"}
    for args, stdin, words in [
        (["run", "--lang", "sh"], b"echo hi", b"hi\n"),
        (["check", "--json", "--lang", "sh"], b"echo hi", b'"ok"'),
        (["status"], b"", b"default"),
        (["rotate"], b"", b""),
        (["session", "list"], b"", b""),
        (["mcp"], b'{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}\n', b"run_code"),
    ]:
        done = daemon.command(*args, stdin=stdin, **env)
        assert (done.returncode, words in done.stdout) == (0, True), (args, done.stderr)
    assert daemon.command("status", SANDPOOL_CONFIG=env["SANDPOOL_CONFIG"]).returncode == 125


def test_a_broken_config_gives_its_token_or_is_named(docker):
    with tempfile.TemporaryDirectory() as folder:
        own, port = Daemon(docker.socket, folder), free_port()
        token, broken = own.folder / "token", own.folder / "broken.yaml"
        token.write_text("a" * 32)
        own.configure(server={"token_file": str(token)}, image=BUSYBOX, pool={"min": 0})
        env = {"SANDPOOL_CONFIG": str(broken), "SANDPOOL_URL": f"http://127.0.0.1:{port}"}
        with own.running("--listen", f"127.0.0.1:{port}", address=("127.0.0.1", port)):
            broken.write_text(f"colour: red\nserver: {{token_file: {token}}}")
            assert own.command("status", **env).returncode == 0
            broken.write_text("server: [")
            assert own.command("status", SANDPOOL_TOKEN="a" * 32, **env).returncode == 0
            done = own.command("status", **env)
    assert (done.returncode, b"needs a token" in done.stderr, b"broken.yaml:" in done.stderr) == (125, True, True)


def test_a_no_break_space_that_changes_a_value_is_named(daemon, tmp_path):
    (tmp_path / "pasted.yaml").write_text("profiles:\n  default:\n    env:\n      TZ: UTC\u00a0# a comment\n")
    done = daemon.command("check", "--config", tmp_path / "pasted.yaml", "--lang", "sh", stdin=b"true")
    assert (done.returncode, b"line 4 has a no-break space (U+00A0) at column 14" in done.stderr) == (0, True)
