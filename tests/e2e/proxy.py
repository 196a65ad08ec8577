"""Stands before a real engine, to cause the faults that no real one will on request."""

import contextlib
import json
import select
import socket
import socketserver
import tempfile
import threading
from dataclasses import dataclass


@dataclass
class Request:
    method: str
    path: str
    headers: list
    body: bytes

    def encode(self):
        headers = [line for line in self.headers if not line.lower().startswith("content-length")]
        lines = [f"{self.method} {self.path} HTTP/1.1", *headers, f"Content-Length: {len(self.body)}", "", ""]
        return "\r\n".join(lines).encode() + self.body


def reply(status, body=b"", **headers):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    lines = [f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items()]
    return f"HTTP/1.1 {status} X\r\nContent-Length: {len(body)}\r\n{''.join(lines)}\r\n".encode() + body


def editing_sandboxes(edit):
    """An on_request hook that lets `edit` change each sandbox's options."""

    def hook(request):
        if "/containers/create" in request.path and (spec := json.loads(request.body)).get("OpenStdin"):
            edit(spec)
            request.body = json.dumps(spec).encode()

    return hook


def read_request(client):
    with client.makefile("rb") as stream:
        method, path, _ = stream.readline().decode().split()
        headers = list(iter(lambda: stream.readline().decode().strip(), ""))
        sizes = [int(line.split(":")[1]) for line in headers if line.lower().startswith("content-length")]
        return Request(method, path, headers, stream.read(sum(sizes)))


class Proxy:
    """`on_request` may change a request, or return the reply to it. `on_bytes` rewrites what the engine sends."""

    def __init__(self, upstream, on_request=lambda request: None, on_bytes=lambda data: data, tls=None):
        self.upstream, self.on_request, self.on_bytes, self.tls = upstream, on_request, on_bytes, tls
        self.requests = []
        self.folder = tempfile.TemporaryDirectory()
        if tls:
            self.server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), self.handle)
            self.address = f"tcp://127.0.0.1:{self.server.server_address[1]}"
        else:
            self.server = socketserver.ThreadingUnixStreamServer(f"{self.folder.name}/sock", self.handle)
            self.address = f"unix://{self.folder.name}/sock"
        self.server.daemon_threads = True
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()

    def handle(self, client, *_):
        with contextlib.suppress(OSError, ValueError):
            if self.tls:
                client = self.tls.wrap_socket(client, server_side=True)
            with client:
                request = read_request(client)
                self.requests.append(f"{request.method} {request.path}")
                if (answer := self.on_request(request)) is not None:
                    client.sendall(answer)
                else:
                    self.relay(client, request)

    def relay(self, client, request):
        with socket.socket(socket.AF_UNIX) as engine:
            engine.connect(self.upstream)
            engine.sendall(request.encode())
            while True:
                for source in select.select([client, engine], [], [])[0]:
                    if not (data := source.recv(1 << 16)):
                        return
                    if source is client:
                        engine.sendall(data)
                    else:
                        client.sendall(self.on_bytes(data))

    def close(self):
        self.server.shutdown()
        self.server.server_close()
        self.folder.cleanup()
