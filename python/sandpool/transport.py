"""HTTP to a daemon, over connections that are kept for reuse."""

import contextlib
import contextvars
import http.client
import json
import os
import select
import socket
import ssl
import threading
from collections.abc import Iterator
from typing import BinaryIO
from urllib.parse import urlsplit

from .errors import BadRequest, DaemonUnavailable, error_for

CONNECT_SECONDS = 10


class HangUp:
    """Lets another thread end a call. The daemon then cancels its run."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._socket: socket.socket | None = None
        self._wanted = False

    def watch(self, connection: socket.socket | None) -> None:
        with self._lock:
            self._socket = connection
        if self._wanted:
            self()

    def __call__(self) -> None:
        with self._lock, contextlib.suppress(OSError):
            self._wanted = True
            if self._socket:
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)


hang_up: contextvars.ContextVar[HangUp] = contextvars.ContextVar("hang_up")


def _pieces(file: BinaryIO, size: int) -> Iterator[bytes]:
    """No more than was announced, though the file may have grown."""
    while size > 0:
        if not (piece := file.read(min(size, 1 << 18))):
            raise BadRequest("the file shrank while it was being sent")
        size -= len(piece)
        yield piece


class Transport:
    def __init__(self, url: str, token: str | None, ca_file: str | None) -> None:
        self.url, self._parts = url, urlsplit(url)
        if self._parts.scheme not in ("unix", "http", "https"):
            raise BadRequest(f"{url!r} is not unix:PATH, http://... or https://...")
        self._headers = {"Authorization": f"Bearer {token.strip()}"} if token else {}
        self._tls = ssl.create_default_context(cafile=ca_file) if self._parts.scheme == "https" else None
        self._idle: list[http.client.HTTPConnection] = []
        self._pid = os.getpid()

    def _connect(self) -> http.client.HTTPConnection:
        if self._pid != os.getpid():
            self._idle, self._pid = [], os.getpid()
        with contextlib.suppress(IndexError):
            while kept := self._idle.pop():
                closed = select.poll()
                closed.register(kept.sock, select.POLLIN)
                if not closed.poll(0):
                    return kept
                kept.close()
        if self._parts.scheme == "unix":
            connection = http.client.HTTPConnection("localhost")
            with contextlib.ExitStack() as failed:
                connection.sock = failed.enter_context(socket.socket(socket.AF_UNIX))
                connection.sock.connect(self.url.removeprefix("unix://").removeprefix("unix:"))
                failed.pop_all()
            return connection
        if self._tls:
            connection = http.client.HTTPSConnection(self._parts.netloc, timeout=CONNECT_SECONDS, context=self._tls)
        else:
            connection = http.client.HTTPConnection(self._parts.netloc, timeout=CONNECT_SECONDS)
        connection.connect()
        connection.sock.settimeout(None)
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        return connection

    @contextlib.contextmanager
    def open(
        self, method: str, route: str, body: bytes | BinaryIO | None = None, accept: str = "*/*"
    ) -> Iterator[http.client.HTTPResponse]:
        """Gives a successful response. Leaving before its end hangs up."""
        connection, response, watcher = None, None, hang_up.get(HangUp())
        base = "" if self._parts.scheme == "unix" else self._parts.path.rstrip("/")
        try:
            connection = self._connect()
            watcher.watch(connection.sock)
            headers = self._headers | {"Accept": accept}
            content: bytes | Iterator[bytes] | BinaryIO | None = body
            if body and not isinstance(body, bytes) and body.seekable():
                start = body.tell()
                size = body.seek(0, os.SEEK_END) - body.seek(start)
                content, headers["Content-Length"] = _pieces(body, size), str(size)
            # The daemon refuses a large body without reading it, and its answer says why.
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                connection.request(method, f"{base}/v1{route}", content, headers)
            response = connection.getresponse()
            if response.status < 300:
                yield response
                return
            text = response.read().decode(errors="replace")
        except (OSError, http.client.HTTPException) as error:
            response = None
            what = (
                f"the daemon at {self.url} went away in mid-call"
                if connection
                else f"cannot reach a daemon at {self.url}"
            )
            raise DaemonUnavailable(f"{what}: {error or type(error).__name__}") from error
        finally:
            watcher.watch(None)
            if connection and connection.sock and response and response.isclosed():
                self._idle.append(connection)
            elif connection:
                connection.close()
        if response.headers.get_content_type() != "application/problem+json":
            raise DaemonUnavailable(f"what answers at {self.url} is not a sandpool daemon (HTTP {response.status})")
        raise error_for(response.status, json.loads(text)["detail"])

    def call(self, method: str, route: str, body: bytes | BinaryIO | None = None) -> bytes:
        with self.open(method, route, body) as response:
            return response.read()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()
