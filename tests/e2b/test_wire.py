"""What the clients do not send by themselves: others' tokens, bad frames, and requests by host name."""

import base64
import gzip
import json
import socket
import struct

import httpx
import pytest
from e2b import Sandbox
from harness import records
from websockets.sync.client import connect

SERVER = """
import base64, hashlib, http.server, json
class Handler(http.server.BaseHTTPRequestHandler):
    def do_PATCH(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(202); self.send_header("X-Seen", json.dumps([self.path, dict(self.headers)]))
        self.end_headers()
        self.wfile.write(body)
    def do_GET(self):
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        self.wfile.write(b"HTTP/1.1 101 OK\\r\\nConnection: Upgrade\\r\\nUpgrade: websocket\\r\\n")
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest())
        self.wfile.write(b"Sec-WebSocket-Accept: %s\\r\\n\\r\\n" % accept)
        frame = self.rfile.read(10)
        self.wfile.write(b"\\x81\\x04" + bytes(a ^ b for a, b in zip(frame[2:6], frame[6:])).upper())
server = http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Handler); print("ready"); server.serve_forever()
"""


def frame(message, flags=0):
    body = message if isinstance(message, bytes) else json.dumps(message).encode()
    return struct.pack(">BI", flags, len(body)) + body


def post(daemon, sandbox, route, body, **headers):
    return httpx.post(
        daemon.url + route, content=body, headers={"X-Access-Token": sandbox._envd_access_token} | headers
    )


def test_a_token_opens_its_own_sandbox_and_nothing_else(daemon, sandbox):
    access, traffic = sandbox._envd_access_token, sandbox.traffic_access_token
    with Sandbox.create() as other:
        for method, route, headers in [
            ("GET", "/health", {}),
            ("GET", "/health", {"X-Access-Token": access, "E2b-Sandbox-Id": other.sandbox_id}),
            ("GET", "/health", {"X-Access-Token": other.sandbox_id + access[32:]}),
            ("GET", "/health", {"X-Access-Token": traffic}),
            ("GET", "/health", {"Authorization": f"Bearer {daemon.key}", "E2b-Sandbox-Id": other.sandbox_id}),
            ("POST", "/execute", {"E2B-Traffic-Access-Token": traffic}),
            ("GET", f"/sandboxes/{sandbox.sandbox_id}", {"X-API-KEY": access}),
            ("GET", f"/v1/sessions/{sandbox.sandbox_id}", {"Authorization": f"Bearer {access}"}),
        ]:
            assert httpx.request(method, daemon.url + route, headers=headers).status_code == 401, (route, headers)
    assert len(records(daemon.audit_log, event="login_failed", route="/health")) == 5
    assert access[32:] not in daemon.audit_log.read_text()


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (b"", "exactly one"),
        (frame({}) * 2, "exactly one"),
        (frame({})[:-1], "middle"),
        (frame({}, 1), "compression"),
        (b"\0\xff\xff\xff\xff", "8 MiB"),
        (frame(b"{]"), "not valid JSON"),
        (frame([]), "object"),
        (frame({}), "program"),
        (frame({"process": {"cmd": "a", "args": [1]}}), "string"),
        (frame({"process": {"cmd": "a"}, "pty": {"size": {"rows": -1}}}), "rows"),
    ],
    ids=range(10),
)
def test_a_bad_stream_ends_with_connects_own_error(daemon, sandbox, body, reason):
    answer = post(daemon, sandbox, "/process.Process/Start", body)
    error = json.loads(answer.content[5:])["error"]
    assert (answer.status_code, answer.content[0], error["code"], reason in error["message"]) == (
        200,
        2,
        "invalid_argument",
        True,
    ), error


def test_a_bad_upload_keeps_the_earlier_file(daemon, sandbox):
    sandbox.files.write("a", "kept")
    for body, headers in [
        (gzip.compress(b"text")[:-3], {"Content-Encoding": "gzip"}),
        (b"text", {"Content-Encoding": "gzip"}),
        (b"text", {"Content-Encoding": "br"}),
        (
            b'--b\r\nContent-Disposition: form-data; filename="a"\r\n\r\ncut',
            {"Content-Type": "multipart/form-data; boundary=b"},
        ),
    ]:
        assert post(daemon, sandbox, "/files?path=a", body, **headers).json()["code"] == 400
    assert sandbox.files.read("a") == "kept"


def test_input_comes_as_a_stream_and_by_tag(daemon, sandbox):
    running = sandbox.commands.run("head -c 300003 | wc -c", background=True, stdin=True)
    sandbox.commands.stream_input(running.pid, [b"a" * 300000, b"b"])
    message = {"process": {"pid": running.pid}, "input": {"stdin": base64.b64encode(b"cd").decode()}}
    assert post(daemon, sandbox, "/process.Process/SendInput", json.dumps(message)).json() == {}
    assert running.wait().stdout == "300003\n"
    post(daemon, sandbox, "/process.Process/Start", frame({"process": {"cmd": "false"}, "tag": "mine"}))
    assert (
        b'"exitCode":1'
        in post(daemon, sandbox, "/process.Process/Connect", frame({"process": {"tag": "mine"}})).content
    )


def test_a_create_that_is_sent_again_gives_the_same_sandbox():
    with Sandbox.create(idempotency_key="once-and-only-once") as first:
        assert Sandbox.create(idempotency_key="once-and-only-once").sandbox_id == first.sandbox_id


def test_a_port_is_reached_by_its_host_name_with_the_traffic_token(daemon, sandbox):
    def patch(target, token_of, port=8000, **headers):
        headers |= {"Host": target.get_host(port), "E2B-Traffic-Access-Token": token_of.traffic_access_token}
        return httpx.patch(f"{daemon.url}/v1/status?a=%20", content=bytes(1 << 20), headers=headers)

    with Sandbox.create("web") as web:
        web.files.write("server.py", SERVER)
        next(iter(web.commands.run("python server.py", background=True)))
        answer = patch(web, web, Authorization=f"Bearer {daemon.key}", Own="1")
        path, headers = json.loads(answer.headers["X-Seen"])
        assert (answer.status_code, len(answer.content), path, headers["Own"]) == (
            202,
            1 << 20,
            "/v1/status?a=%20",
            "1",
        )
        assert [name for name in headers if name == "Authorization" or "Token" in name] == []
        assert "Bearer the-apps-own" in patch(web, web, Authorization="Bearer the-apps-own").headers["X-Seen"]
        assert [patch(*each).status_code for each in [(web, sandbox), (sandbox, sandbox), (web, web, 8001)]] == [
            401,
            403,
            502,
        ]

        options = {"sock": socket.create_connection(daemon.address), "close_timeout": 0}
        token = {"E2B-Traffic-Access-Token": web.traffic_access_token}
        with connect(f"ws://{web.get_host(8000)}/", additional_headers=token, **options) as stream:
            stream.send("ping")
            assert stream.recv() == "PING"
