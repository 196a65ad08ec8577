"""A daemon of the tests' own, and an HTTP client for it."""

import contextlib
import http.client
import json
import socket
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness import PATIENCE, PROGRAM, background, listens, wait_for


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body)


class Client(http.client.HTTPConnection):
    """One kept-alive connection. `observer` sees every exchange."""

    def __init__(self, path, observer=None, token=None):
        super().__init__("localhost", timeout=PATIENCE)
        self.path, self.observer = str(path), observer
        self.credentials = {"Authorization": f"Bearer {token}"} if token else {}

    def connect(self):
        self.sock = socket.socket(socket.AF_UNIX)
        # With a timeout, a Unix socket would fail on a full backlog, and not wait.
        self.sock.connect(self.path)
        self.sock.settimeout(PATIENCE)

    def call(self, method, route, body=None, **headers):
        self.request(
            method, route, json.dumps(body).encode() if isinstance(body, dict) else body, self.credentials | headers
        )
        response = self.getresponse()
        answer = Answer(response.status, response.headers, response.read())
        if self.observer:
            self.observer(method, route, body, answer)
        return answer

    def try_run(self, code, language="python", session=None, **fields):
        route = f"/v1/sessions/{session}/run" if session else "/v1/run"
        return self.call("POST", route, {"blocks": [{"language": language, "code": code}]} | fields)

    def run(self, *args, **fields):
        answer = self.try_run(*args, **fields)
        assert answer.status == 200, answer.body
        return answer.json()

    def try_grade(self, code, tests, language="python", **fields):
        return self.call("POST", "/v1/grade", {"language": language, "code": code, "tests": tests} | fields)

    def grade(self, *args, **fields):
        answer = self.try_grade(*args, **fields)
        assert answer.status == 200, answer.body
        return answer.json()

    def reply(self, case, session=None):
        """The result of one of cases.py."""
        body = {"markdown": case.reply, "timeout": case.timeout, "stdin": case.stdin or None}
        answer = self.call("POST", f"/v1/sessions/{session}/run" if session else "/v1/run", body)
        assert answer.status == 200, answer.body
        return answer.json()

    def open(self, **fields):
        answer = self.call("POST", "/v1/sessions", fields)
        assert answer.status == 201, answer.body
        return answer.json()["id"]

    def end(self, session):
        assert self.call("DELETE", f"/v1/sessions/{session}").status == 204

    def act(self, session, action, **fields):
        """Such as pause or fork, which must succeed."""
        answer = self.call("POST", f"/v1/sessions/{session}/{action}", fields or None)
        assert answer.status in (200, 201), answer.body
        return answer.json()

    def info(self, session):
        answer = self.call("GET", f"/v1/sessions/{session}")
        assert answer.status == 200, answer.body
        return answer.json()

    def status(self):
        return self.call("GET", "/v1/status").json()

    def sandboxes(self, *states):
        return [each["name"] for each in self.status()["sandboxes"] if not states or each["state"] in states]


class Daemon:
    def __init__(self, engine_socket, folder, binary=PROGRAM, observer=None):
        self.folder, self.binary, self.observer = Path(folder), binary, observer
        self.socket = self.folder / ".local/state/sandpool/sandpool.sock"
        self.env = {"DOCKER_HOST": f"unix://{engine_socket}", "HOME": str(folder)}
        self.store = self.socket.with_name("store")
        self.config = self.folder / "config.yaml"
        self.audit_log = self.socket.with_name("audit.jsonl")
        self.process = None

    def configure(self, server=None, others=None, sections=None, **default):
        config = {"engine": {"pull": "never"}, "server": server, "profiles": {"default": default} | (others or {})}
        self.config.write_text(json.dumps(config | (sections or {})))

    def client(self, token=None):
        return Client(self.socket, self.observer, token)

    def log(self):
        return (self.folder / "log").read_text()

    def command(self, *args, stdin=b"", **env):
        """The command line, with no more of an environment than cron gives."""
        argv = [self.binary, *map(str, args)]
        options = {"capture_output": True, "timeout": PATIENCE, "cwd": self.folder}
        return subprocess.run(argv, input=stdin, env={"HOME": str(self.folder)} | env, **options)

    @contextlib.contextmanager
    def running(self, *flags, address=None, wrapper=(), **options):
        argv = [*wrapper, self.binary, "serve", "--config", self.config, *flags]
        with (
            open(self.folder / "log", "ab") as log,
            background(argv, env=self.env, stderr=log, **options) as self.process,
        ):
            wait_for(lambda: listens(address or self.socket) or self.process.poll() is not None, "the daemon")
            assert self.process.poll() is None, self.log()
            yield self
        assert "Sanitizer" not in self.log(), self.log()
        assert "runtime error:" not in self.log(), self.log()
        # Only a test's own kill gets this far: background() fails where it has to send one.
        assert self.process.returncode in (0, -9), self.log()

    def wait_until_warm(self, count):
        with contextlib.closing(self.client()) as client:
            wait_for(lambda: len(client.sandboxes("idle")) >= count, f"{count} idle sandboxes", 600)


@contextlib.contextmanager
def serving(engine_socket, binary=PROGRAM, observer=None, **config):
    """A short folder, since a socket's path is limited."""
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(engine_socket, folder, binary, observer)
        daemon.configure(**config)
        with daemon.running():
            yield daemon
