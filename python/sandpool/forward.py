"""A port on this host's loopback that leads to one on a sandbox's. docs/sessions.md describes the frames."""

import asyncio
import contextlib
import json
import logging
import socket
import struct
import threading
from collections.abc import Iterator

from .aio_socket import AsyncSocket
from .aio_transport import AsyncTransport
from .errors import BadRequest, SandpoolError, read_problem

_HEAD = struct.Struct(">BI")
_DATA, _END, _CLOSE = 1, 3, 4
_LARGEST_FRAME = 1 << 16

_log = logging.getLogger("sandpool")


def listen(local_port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", local_port), backlog=socket.SOMAXCONN)
    except (OSError, OverflowError, TypeError) as error:
        raise BadRequest(f"cannot listen on local port {local_port!r}: {error}") from error


async def _pass_in(local: AsyncSocket, daemon: AsyncSocket) -> None:
    """Returns only once the local client has failed, since the server may answer after all has been sent."""
    while True:
        try:
            data = await local.read(_LARGEST_FRAME)
        except OSError:
            return
        try:
            await daemon.write(_HEAD.pack(_DATA if data else _END, len(data)) + data)
        except OSError:  # the daemon's last frame says why
            break
        if not data:
            break
    await asyncio.Event().wait()


async def _pass_out(daemon: AsyncSocket, local: AsyncSocket) -> None:
    while True:
        kind, size = _HEAD.unpack(await daemon.read_exactly(_HEAD.size))
        if size > _LARGEST_FRAME:
            raise ConnectionError(f"the daemon sent a frame of {size} bytes")
        data = await daemon.read_exactly(size)
        if kind == _DATA:
            await local.write(data)
        elif kind == _END:
            local.raw.shutdown(socket.SHUT_WR)
        elif kind == _CLOSE and "detail" in (ending := json.loads(data)):
            raise read_problem(ending)
        elif kind == _CLOSE:
            return


async def _end(tasks: "set[asyncio.Task[None]]") -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def _carry(transport: AsyncTransport, route: str, local: AsyncSocket) -> None:
    try:
        local.raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.closing(await transport.upgrade(route)) as daemon:
            halves = {asyncio.create_task(_pass_in(local, daemon)), asyncio.create_task(_pass_out(daemon, local))}
            try:
                done, _ = await asyncio.wait(halves, return_when=asyncio.FIRST_COMPLETED)
                done.pop().result()
            finally:
                await _end(halves)
    except (SandpoolError, OSError) as error:
        # A reset, so that the local client does not take a broken answer for a whole one.
        local.raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        is_routine = not isinstance(error, SandpoolError) or error.code in ("connection_refused", "stream_broken")
        _log.log(logging.INFO if is_routine else logging.WARNING, "a forwarded connection failed: %s", error)


async def serve(transport: AsyncTransport, route: str, listener: socket.socket) -> None:
    """Until it is cancelled, which also ends the open connections."""
    door = AsyncSocket(listener)
    carriers: set[asyncio.Task[None]] = set()

    def carry(local: AsyncSocket) -> None:
        carriers.add(task := asyncio.create_task(_carry(transport, route, local)))
        task.add_done_callback(carriers.discard)
        task.add_done_callback(lambda _: local.close())

    try:
        while True:
            try:
                carry(AsyncSocket((await door.retry(listener.accept))[0]))
            except OSError as error:  # out of descriptors, most likely, which passes
                _log.warning("cannot accept a connection to forward: %s", error)
                await asyncio.sleep(1)
    finally:
        await _end(carriers)


@contextlib.contextmanager
def serving_on_a_thread(transport: AsyncTransport, route: str, listener: socket.socket) -> Iterator[None]:
    """One thread carries all the connections."""
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        task = loop.create_task(serve(transport, route, listener))
        thread = threading.Thread(target=loop.run_until_complete, args=[asyncio.wait([task])], daemon=True)
        thread.start()
        try:
            yield
        finally:
            loop.call_soon_threadsafe(task.cancel)
            thread.join()
