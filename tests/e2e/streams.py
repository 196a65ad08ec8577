"""A session's processes, streams and files over bare HTTP, for tests of the daemon itself."""

import base64
import contextlib
import json
import struct
from urllib.parse import quote

PING, DATA, STDERR, END, CLOSE, START = range(6)
ECHO_SERVER = """import socket
server = socket.create_server(("127.0.0.1", 8000)); print("ready")
client = server.accept()[0]
while data := client.recv(99): client.sendall(data)"""


class Events:
    """Server-sent events, on a connection of their own."""

    def __init__(self, client, method, route, body=None):
        self.client = client
        client.request(method, route, body and json.dumps(body), client.credentials | {"Accept": "text/event-stream"})
        self.response = client.getresponse()
        assert self.response.status == 200, self.response.read()

    def __iter__(self):
        return self

    def __next__(self):
        for line in self.response:
            if line.startswith(b"event: "):
                return line[7:].strip().decode(), json.loads(self.response.readline()[6:])
        raise StopIteration

    def until(self, wanted):
        """The output up to the first that holds `wanted`."""
        seen = b""
        while wanted not in seen:
            seen += bytes_of(next(self)[1])
        return seen

    def rest(self):
        """stdout, stderr, and the last event's data."""
        streams, last = {"stdout": [], "stderr": []}, None
        for name, last in self:
            streams.get(name, []).append(bytes_of(last))
        return b"".join(streams["stdout"]), b"".join(streams["stderr"]), last

    def close(self):
        self.response.close()
        self.client.close()


def bytes_of(data):
    return base64.b64decode(data["base64"]) if "base64" in data else data.get("text", "").encode()


class Duplex:
    """An upgraded connection."""

    def __init__(self, client, method, route, body=None):
        client.request(
            method,
            route,
            body and json.dumps(body),
            client.credentials | {"Connection": "Upgrade", "Upgrade": "sandpool"},
        )
        self.client, self.socket, self.file = client, client.sock, client.sock.makefile("rb")
        self.status = int(self.file.readline().split()[1])
        while self.file.readline() != b"\r\n":
            continue

    def send(self, word, data=b""):
        self.socket.sendall(struct.pack(">BI", word, len(data)) + data)

    def receive(self):
        word, size = struct.unpack(">BI", self.file.read(5))
        return word, self.file.read(size)

    def until(self, wanted):
        seen = b""
        while wanted not in seen:
            word, data = self.receive()
            assert word != CLOSE, (seen, data)
            seen += data if word == DATA else b""
        return seen

    def rest(self):
        pieces = []
        while (frame := self.receive())[0] != CLOSE:
            pieces += [frame[1]] * (frame[0] == DATA)
        return b"".join(pieces), json.loads(frame[1])

    def close(self):
        self.file.close()
        self.client.close()


class Workspace(contextlib.ExitStack):
    """An open session, which is closed with all its connections on leaving."""

    def __init__(self, daemon, token=None, session=None, **options):
        super().__init__()
        self.daemon, self.token = daemon, token
        self.client = self.connection()
        self.id = session or self.client.open(**options)
        self.route = f"/v1/sessions/{self.id}"
        self.callback(lambda: self.call("DELETE", ""))

    def connection(self):
        return self.enter_context(contextlib.closing(self.daemon.client(self.token)))

    def call(self, method, route, body=None):
        return self.client.call(method, self.route + route, body)

    def file(self, method, kind, path, body=None, query=""):
        return self.call(method, f"/{kind}/{quote(path, safe='')}{query}", body)

    def run(self, code, language="sh", **fields):
        return self.client.run(code, language, self.id, **fields)

    def start(self, command, **fields):
        answer = self.call("POST", "/processes", {"command": command} | fields)
        assert answer.status == 201, answer.body
        return f"/processes/{answer.json()['number']}"

    def events(self, route, body=None):
        stream = Events(self.connection(), "POST" if body else "GET", self.route + route, body)
        return self.enter_context(contextlib.closing(stream))

    def duplex(self, route, body=None):
        stream = Duplex(self.connection(), "POST" if body else "GET", self.route + route, body)
        return self.enter_context(contextlib.closing(stream))

    def exec(self, command, **fields):
        with contextlib.closing(self.events("/processes", {"command": command} | fields)) as stream:
            return stream.rest()


def use_workspace(own, word):
    """Tries a watch, processes, a terminal, a port and a file. It leaves every stream open,
    for the session's end to deal with."""
    watch = own.events("/watch")
    own.events("/processes", {"argv": ["python3", "-c", ECHO_SERVER]}).until(b"ready")
    own.events("/processes", {"argv": ["yes"]})
    terminal = own.duplex("/processes", {"argv": ["cat"], "terminal": {"rows": 9, "columns": 80}})
    tunnel = own.duplex("/ports/8000")
    for stream in (terminal, tunnel):
        assert stream.status == 101
        stream.send(DATA, word)
        assert stream.until(word) == word
    assert own.file("PUT", "files", "mine", word).status == 204
    assert next(watch)[0] == "change"
    assert own.file("GET", "files", "mine").body == word


def refusal(answer):
    return answer.status, answer.json()["code"]
