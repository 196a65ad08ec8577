"""HTTP to a daemon, over connections that are kept for reuse."""

import contextlib
import contextvars
import http.client
import os
import select
import socket
import threading
from collections.abc import Generator, Iterator
from typing import BinaryIO, TypeVar

from .address import CONNECT_SECONDS, HUNG_UP, Address
from .aio_transport import AsyncTransport
from .calls import PIECE, Call, measure, pieces
from .events import Event, EventParser

T = TypeVar("T")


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


class Transport:
    def __init__(self, url: str, token: str | None, ca_file: str | None) -> None:
        self.address = Address(url, token, ca_file)
        self.for_asyncio = AsyncTransport(self.address)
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
        if self.address.socket_path is not None:
            connection = http.client.HTTPConnection("localhost")
            with contextlib.ExitStack() as failed:
                connection.sock = failed.enter_context(socket.socket(socket.AF_UNIX))
                connection.sock.connect(self.address.socket_path)
                failed.pop_all()
            return connection
        if tls := self.address.tls:
            connection = http.client.HTTPSConnection(self.address.host, timeout=CONNECT_SECONDS, context=tls)
        else:
            connection = http.client.HTTPConnection(self.address.host, timeout=CONNECT_SECONDS)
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
        try:
            connection = self._connect()
            watcher.watch(connection.sock)
            headers = self.address.headers | {"Accept": accept}
            content: bytes | Iterator[bytes] | BinaryIO | None = body
            if body and not isinstance(body, bytes) and body.seekable():
                size = measure(body)
                content, headers["Content-Length"] = pieces(body, size), str(size)
            # The daemon refuses a large body without reading it, and its answer says why.
            with contextlib.suppress(*HUNG_UP):
                connection.request(method, self.address.base + route, content, headers)
            response = connection.getresponse()
            if response.status < 300:
                yield response
                return
            text = response.read()
        except (OSError, http.client.HTTPException) as error:
            response = None
            raise self.address.lost(error, was_reached=bool(connection)) from error
        finally:
            watcher.watch(None)
            if connection and connection.sock and response and response.isclosed():
                self._idle.append(connection)
            elif connection:
                connection.close()
        raise self.address.refusal(response.status, response.headers.get_content_type(), text)

    def call(self, method: str, route: str, body: bytes | BinaryIO | None = None) -> bytes:
        with self.open(method, route, body) as response:
            return response.read()

    def send(self, call: Call[T]) -> T:
        return call.read(self.call(call.method, call.route, call.body))

    def receive(self, call: Call[T], accept: str = "*/*") -> Generator[bytes, None, None]:
        """The answer's body as it comes, after an empty piece which tells that the daemon has accepted the call."""
        with self.open(call.method, call.route, call.body, accept) as response:
            yield b""
            while piece := response.read1(PIECE):
                yield piece

    def events(self, call: Call[T]) -> Generator[Event, None, None]:
        parser = EventParser()
        with contextlib.closing(self.receive(call, "text/event-stream")) as body:
            for piece in body:
                yield from parser.feed(piece)

    def close(self) -> None:
        self.for_asyncio.close()
        while self._idle:
            self._idle.pop().close()
