"""Loopback stand-ins for the front doors of Azure and AWS. What lies behind them is real: our own Azure front, and the
function's image under AWS's runtime emulator."""

import contextlib
import http.server
import json
import threading
import urllib.parse
from dataclasses import dataclass
from email.message import Message

HANG_UP = object()


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    body: bytes

    @property
    def path(self):
        return urllib.parse.urlsplit(self.target).path

    @property
    def query(self):
        return dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(self.target).query))

    @property
    def form(self):
        return dict(urllib.parse.parse_qsl(self.body.decode()))


class Gateway(http.server.ThreadingHTTPServer):
    """Keeps every request. `fault` sees each first, and answers in place of `answer` unless it gives None."""

    daemon_threads = True

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answer, self.fault, self.requests = answer, lambda request: None, []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def handle_error(self, request, client_address):
        """A client that was cancelled has hung up."""


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def serve(self):
        request = Request(self.command, self.path, self.headers, self.read_body())
        self.server.requests.append(request)
        answer = self.server.fault(request) or self.server.answer(request)
        if answer is HANG_UP:
            self.close_connection = True
            return
        status, body = answer
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_DELETE = serve  # noqa: N815

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def gateway(answer):
    with Gateway(answer) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


def refusal(answer, status, code, *words):
    body = answer.json()
    assert (answer.status, body.get("code")) == (status, code), body
    assert all(word in body["detail"] for word in words), body


# A language with a build, from the tools that any image has.
BUILT = {"built": {"build": ["cp", "{source}", "{build}/main"], "command": ["sh", "{build}/main"], "extension": "txt"}}


def check_grading(client):
    """Each test starts clean, and each verdict can be reached."""
    program = (
        "read n; test -e trace && exit 9; touch trace; case $n in 3) sleep 99;; 4) exit 1;; 5) yes;; esac; echo $n"
    )
    tests = [{"stdin": f"{n}\n", "stdout": stdout} for n, stdout in enumerate(["0", "1", "no", "3", "4", "5"])]
    verdicts = ["accepted", "accepted", "wrong_answer", "time_limit", "runtime_error", "output_limit"]
    assert [each["verdict"] for each in client.grade(program, tests, "sh", timeout=3)["tests"]] == verdicts
    assert [each["verdict"] for each in client.grade(program, tests[:3], "built")["tests"]] == verdicts[:3]
    body = {
        "code": "open('out', 'w').write(input())",
        "language": "python",
        "stdin": "abc",
        "fetch_files": ["out", "no"],
    }
    client.observer = None  # The contract has only our own routes.
    answer = client.call("POST", "/fusion/run_code", body).json()
    assert (answer["status"], answer["files"]) == ("Success", {"out": "YWJj"}), answer


def mcp(client, method, **params):
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    client.observer = None
    return client.call("POST", "/mcp", body, Accept="application/json").json()["result"]
