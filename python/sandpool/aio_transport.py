"""HTTP to a daemon for asyncio, over connections that are kept for reuse."""

import asyncio
import contextlib
import os
import re
from collections.abc import AsyncGenerator
from typing import BinaryIO, NamedTuple, TypeVar

from .address import HUNG_UP, Address
from .aio_socket import AsyncSocket, connect
from .calls import PIECE, Call, measure, pieces
from .events import Event, EventParser

T = TypeVar("T")


class _Head(NamedTuple):
    status: int
    fields: dict[str, str]  # all in lower case


async def _read_head(connection: AsyncSocket) -> _Head:
    first, *lines = (await connection.read_until(b"\r\n\r\n")).decode("latin-1").lower().split("\r\n")
    if not (found := re.match(r"http/1\.[01] ([0-9]{3})", first)):
        raise ConnectionError("the answer is not HTTP")
    return _Head(int(found[1]), {name: value.strip() for name, _, value in (line.partition(":") for line in lines)})


def _size(text: str, base: int) -> int:
    with contextlib.suppress(ValueError):
        if (size := int(text, base)) >= 0:
            return size
    raise ConnectionError("the answer is not HTTP")


async def _read_body(connection: AsyncSocket, head: _Head) -> AsyncGenerator[bytes, None]:
    if head.fields.get("transfer-encoding") == "chunked":
        while size := _size((await connection.read_until(b"\r\n")).decode("latin-1").partition(";")[0], 16):
            yield (await connection.read_exactly(size + 2))[:-2]
        while await connection.read_until(b"\r\n") != b"\r\n":
            pass
    elif "content-length" in head.fields:
        left = _size(head.fields["content-length"], 10)
        while left:
            yield (piece := await connection.read_exactly(min(left, PIECE)))
            left -= len(piece)
    elif head.status != 204:
        while piece := await connection.read():
            yield piece


class AsyncTransport:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._idle: list[AsyncSocket] = []
        self._pid = os.getpid()

    async def _connect(self) -> AsyncSocket:
        if self._pid != os.getpid():
            self._idle, self._pid = [], os.getpid()
        with contextlib.suppress(IndexError):
            while not (kept := self._idle.pop()).is_quiet():
                kept.close()
            return kept
        try:
            return await connect(self._address)
        except OSError as error:
            raise self._address.lost(error, was_reached=False) from error

    async def _write(
        self, connection: AsyncSocket, method: str, route: str, fields: dict[str, str], body: bytes | BinaryIO
    ) -> None:
        def head(framing: str) -> bytes:
            given = {"Host": self._address.host} | self._address.headers | fields
            lines = [f"{method} {self._address.base}{route} HTTP/1.1", *map(": ".join, given.items()), framing]
            return "\r\n".join([*lines, "", ""]).encode()

        if isinstance(body, bytes):
            await connection.write(head(f"Content-Length: {len(body)}") + body[:PIECE])
            for start in range(PIECE, len(body), PIECE):
                await connection.write(body[start : start + PIECE])
        elif body.seekable():
            await connection.write(head(f"Content-Length: {(size := measure(body))}"))
            for piece in pieces(body, size):
                await connection.write(piece)
        else:
            await connection.write(head("Transfer-Encoding: chunked"))
            # Reading a pipe may block for any length of time.
            while piece := await asyncio.to_thread(body.read, PIECE):
                await connection.write(b"%x\r\n%b\r\n" % (len(piece), piece))
            await connection.write(b"0\r\n\r\n")

    async def _ask(
        self, method: str, route: str, fields: dict[str, str], body: bytes | BinaryIO | None
    ) -> tuple[AsyncSocket, _Head]:
        """Gives a successful answer's head, and its connection, which the caller then owns."""
        connection = await self._connect()
        with contextlib.ExitStack() as failed:
            failed.callback(connection.close)
            try:
                # The daemon refuses a large body without reading it, and its answer says why.
                with contextlib.suppress(*HUNG_UP):
                    await self._write(connection, method, route, fields, body or b"")
                if (head := await _read_head(connection)).status < 300:
                    failed.pop_all()
                    return connection, head
                text = b"".join([piece async for piece in _read_body(connection, head)])
            except OSError as error:
                raise self._address.lost(error, was_reached=True) from error
        raise self._address.refusal(head.status, head.fields.get("content-type", "").partition(";")[0], text)

    async def receive(self, call: Call[T], accept: str = "*/*") -> AsyncGenerator[bytes, None]:
        """As Transport's. Leaving before the end hangs up."""
        connection, head = await self._ask(call.method, call.route, {"Accept": accept}, call.body)
        is_reusable = False
        try:
            yield b""
            async with contextlib.aclosing(_read_body(connection, head)) as body:
                async for piece in body:
                    yield piece
            is_reusable = head.fields.get("connection") != "close"
        except OSError as error:
            raise self._address.lost(error, was_reached=True) from error
        finally:
            if is_reusable:
                self._idle.append(connection)
            else:
                connection.close()

    async def send(self, call: Call[T]) -> T:
        return call.read(b"".join([piece async for piece in self.receive(call)]))

    async def events(self, call: Call[T]) -> AsyncGenerator[Event, None]:
        parser = EventParser()
        async with contextlib.aclosing(self.receive(call, "text/event-stream")) as body:
            async for piece in body:
                for event in parser.feed(piece):
                    yield event

    async def upgrade(self, route: str) -> AsyncSocket:
        connection, head = await self._ask("GET", route, {"Connection": "Upgrade", "Upgrade": "sandpool"}, None)
        if head.status != 101:
            connection.close()
            raise self._address.refusal(head.status, "", b"")
        return connection

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()
