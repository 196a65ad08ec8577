"""A process in a session, for asyncio."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator

from .aio_transport import AsyncTransport
from .calls import Call, Data, SessionCalls
from .errors import BadRequest, SandpoolError
from .events import Collector, cut_short, of_process
from .models import Chunk, Completed, Exit, ProcessInfo


class AsyncProcess:
    """As Process."""

    def __init__(self, transport: AsyncTransport, session: SessionCalls, number: int) -> None:
        self.number = number
        self._transport, self._calls = transport, session.process(number)

    async def info(self) -> ProcessInfo:
        return await self._transport.send(self._calls.info())

    async def output(self, position: int = 0) -> AsyncGenerator[Chunk | Exit, None]:
        last = None
        async with contextlib.aclosing(self._transport.events(self._calls.output(position))) as events:
            async for event in events:
                if isinstance(item := of_process(event), Chunk):
                    yield item
                elif item:
                    last = item
        if not last:
            raise cut_short("the process's exit")
        yield last

    async def write(self, data: Data = b"", *, close: bool = False) -> None:
        await self._transport.send(self._calls.write(data, close))

    async def signal(self, signal: int | str) -> None:
        await self._transport.send(self._calls.signal(signal))

    async def resize(self, rows: int, columns: int) -> None:
        await self._transport.send(self._calls.resize(rows, columns))

    async def wait(self, timeout: float | None = None) -> ProcessInfo:
        return await self._transport.send(self._calls.wait(timeout))

    async def terminate(self) -> ProcessInfo:
        return await self._transport.send(self._calls.terminate())


async def _feed(process: AsyncProcess, stdin: Data) -> None:
    try:
        await process.write(stdin, close=True)
    except Exception as error:
        # A process need not read all its input. After any other failure it would wait for the rest for ever.
        if not (isinstance(error, BadRequest) and error.code == "stdin_closed"):
            await _abandon(process)
            raise


async def _abandon(process: AsyncProcess) -> None:
    with contextlib.suppress(SandpoolError):
        await process.terminate()


async def execute(
    transport: AsyncTransport,
    session: SessionCalls,
    start: Call[ProcessInfo],
    stdin: Data | None,
    most: int | None = None,
) -> Completed:
    collector, process, feeding = Collector(most), None, None
    try:
        async with contextlib.aclosing(transport.events(start)) as events:
            async for event in events:
                if event.name == "start":
                    process = AsyncProcess(transport, session, event.data["number"])
                    feeding = None if stdin is None else asyncio.create_task(_feed(process, stdin))
                collector.add(event)
        if feeding:
            await feeding
    finally:
        if feeding:
            feeding.cancel()
            await asyncio.gather(feeding, return_exceptions=True)
        if process and not collector.exit:
            await _abandon(process)
    return collector.completed()
