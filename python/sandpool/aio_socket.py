"""A socket, with or without TLS, that waits on whichever event loop is running.

asyncio's own streams fall short twice. They drop unread bytes when a write fails, and with them the daemon's reason for
refusing an upload. They also belong to one loop, while a client may outlive several calls of asyncio.run.
"""

import asyncio
import contextlib
import select
import socket
import ssl
from collections.abc import Callable
from typing import TypeVar

from .address import CONNECT_SECONDS, Address

T = TypeVar("T")

_MOST = 1 << 16


class AsyncSocket:
    """One task may read while another writes. Close it only once neither waits."""

    def __init__(self, raw: socket.socket) -> None:
        raw.setblocking(False)
        self.raw = raw
        self._unread = bytearray()

    async def _ready(self, to_write: bool) -> None:
        loop, descriptor = asyncio.get_running_loop(), self.raw.fileno()
        ready = asyncio.Event()
        (loop.add_writer if to_write else loop.add_reader)(descriptor, ready.set)
        try:
            await ready.wait()
        finally:
            (loop.remove_writer if to_write else loop.remove_reader)(descriptor)

    async def retry(self, attempt: Callable[[], T], *, writes: bool = False) -> T:
        # Or a peer that is always ready would keep every other task waiting.
        await asyncio.sleep(0)
        while True:
            try:
                return attempt()
            except BlockingIOError:
                to_write = writes
            except (ssl.SSLWantReadError, ssl.SSLWantWriteError) as wish:
                to_write = isinstance(wish, ssl.SSLWantWriteError)
            await self._ready(to_write)

    async def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[await self.retry(lambda: self.raw.send(rest), writes=True) :]  # noqa: B023

    async def _fill(self) -> bool:
        piece = await self.retry(lambda: self.raw.recv(_MOST))
        self._unread += piece
        return bool(piece)

    def _take(self, size: int) -> bytes:
        taken = bytes(self._unread[:size])
        del self._unread[:size]
        return taken

    async def read(self, most: int = _MOST) -> bytes:
        """Empty at the end."""
        if not self._unread:
            await self._fill()
        return self._take(most)

    async def read_exactly(self, size: int) -> bytes:
        while len(self._unread) < size:
            if not await self._fill():
                raise ConnectionError("the connection was closed")
        return self._take(size)

    async def read_until(self, mark: bytes) -> bytes:
        while (at := self._unread.find(mark)) < 0:
            if len(self._unread) > _MOST:
                raise ConnectionError("the answer is not HTTP")
            if not await self._fill():
                raise ConnectionError("the connection was closed")
        return self._take(at + len(mark))

    def is_quiet(self) -> bool:
        """Whether the other end has neither closed it nor said more."""
        news = select.poll()
        news.register(self.raw, select.POLLIN)
        return not self._unread and not news.poll(0)

    def close(self) -> None:
        self.raw.close()


async def _connect_unix(path: str) -> AsyncSocket:
    with contextlib.ExitStack() as failed:
        connection = AsyncSocket(failed.enter_context(socket.socket(socket.AF_UNIX)))
        while True:
            try:
                connection.raw.connect(path)
            except BlockingIOError:  # its backlog is full, and poll does not tell when that ends
                await asyncio.sleep(0.01)
            else:
                failed.pop_all()
                return connection


async def _connect_tcp(host: str, port: int, tls: ssl.SSLContext | None) -> AsyncSocket:
    loop = asyncio.get_running_loop()
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST)
    except socket.gaierror:
        found = await loop.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    failure = OSError(f"{host} has no address")
    for family, _, _, _, target in found:
        with contextlib.ExitStack() as failed:
            try:
                connection = AsyncSocket(failed.enter_context(socket.socket(family)))
                await asyncio.wait_for(loop.sock_connect(connection.raw, target), CONNECT_SECONDS)
            except (OSError, asyncio.TimeoutError) as error:
                failure = error if isinstance(error, OSError) else TimeoutError("timed out")
                continue
            connection.raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.raw.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            if tls:
                secured = tls.wrap_socket(connection.raw, server_hostname=host, do_handshake_on_connect=False)
                connection = AsyncSocket(failed.enter_context(secured))
                try:
                    await asyncio.wait_for(connection.retry(secured.do_handshake), CONNECT_SECONDS)
                except asyncio.TimeoutError:  # no OSError in Python 3.10
                    raise TimeoutError("the TLS handshake timed out") from None
            failed.pop_all()
            return connection
    raise failure


async def connect(address: Address) -> AsyncSocket:
    if address.socket_path is not None:
        return await _connect_unix(address.socket_path)
    try:
        port = address.parts.port or (443 if address.tls else 80)
    except ValueError as error:
        raise OSError(str(error)) from error
    return await _connect_tcp(address.parts.hostname or "", port, address.tls)
