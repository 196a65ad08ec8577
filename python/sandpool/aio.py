"""The client for asyncio. Cancelling a task cancels its run."""

import asyncio
import contextlib
import tempfile
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Mapping
from typing import Any, BinaryIO

from . import archive, forward
from .aio_process import AsyncProcess, execute
from .aio_transport import AsyncTransport
from .calls import Call, Cases, ClientCalls, Code, Command, Data, Files, Pairs, RunCalls, SessionCalls
from .client import Client, Session
from .errors import DaemonUnavailable, SessionEnded
from .events import cut_short, of_run, of_watch
from .grading import Comparison, Report
from .models import Change, Completed, Context, Entry, Listing, ProcessInfo, SessionInfo, Snapshot
from .results import Output, Result
from .threads import in_thread
from .transport import Transport


class _AsyncRunner:
    _calls: RunCalls

    async def _transport(self) -> AsyncTransport:
        raise NotImplementedError

    async def run(
        self,
        code: Code,
        language: str = "python",
        *,
        timeout: float | None = None,
        stdin: bytes | str | None = None,
        files: Files | None = None,
        cwd: str | None = None,
        env: Pairs | None = None,
        context: str | None = None,
        cpu_time: float | None = None,
        memory: int | None = None,
        buffered: bool = False,
    ) -> Result:
        call = self._calls.run(code, language, timeout, stdin, files, cwd, env, context, cpu_time, memory, buffered)
        return await (await self._transport()).send(call)

    async def stream(
        self,
        code: Code,
        language: str = "python",
        *,
        timeout: float | None = None,
        stdin: bytes | str | None = None,
        files: Files | None = None,
        cwd: str | None = None,
        env: Pairs | None = None,
        context: str | None = None,
        cpu_time: float | None = None,
        memory: int | None = None,
        buffered: bool = False,
    ) -> AsyncGenerator[Output | Result, None]:
        call = self._calls.run(code, language, timeout, stdin, files, cwd, env, context, cpu_time, memory, buffered)
        result = None
        async with contextlib.aclosing((await self._transport()).events(call)) as events:
            async for event in events:
                if isinstance(item := of_run(event), Output):
                    yield item
                elif item:
                    result = item
        if not result:
            raise cut_short("the run's result")
        yield result


class _Opening:
    """For `await`, and for `async with`."""

    def __init__(self, open_session: Callable[[], Awaitable["AsyncSession"]]) -> None:
        self._open = open_session

    def __await__(self) -> Generator[Any, None, "AsyncSession"]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> "AsyncSession":
        self._session = await self._open()
        return self._session

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()


class AsyncClient(_AsyncRunner):
    """As Client."""

    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        ca_file: str | None = None,
        profile: str | None = None,
        agent: str | None = None,
        config: Mapping[str, Any] | None = None,
    ) -> None:
        self._client = Client(url, token=token, ca_file=ca_file, profile=profile, agent=agent, config=config)
        self._calls: ClientCalls = self._client._calls

    async def _reach(self) -> Transport:
        return self._client._transport_at_hand() or await in_thread(self._client._transport)

    async def _transport(self) -> AsyncTransport:
        return (await self._reach()).for_asyncio

    async def _session(self, call: Call[str]) -> "AsyncSession":
        transport = await self._reach()
        return AsyncSession(Session(self._client, transport, await transport.for_asyncio.send(call)))

    async def check(self, code: Code, language: str = "python") -> Result:
        return await (await self._transport()).send(self._calls.check(code, language))

    async def grade(
        self,
        code: str,
        tests: Cases,
        language: str = "python",
        *,
        compare: Comparison | None = None,
        tolerance: float | None = None,
        checker: str | tuple[str, str] | None = None,
        stop_on_failure: bool = False,
        timeout: float | None = None,
        cpu_time: float | None = None,
        memory: int | None = None,
        output_limit: int | None = None,
        compile_timeout: float | None = None,
        files: Files | None = None,
        env: Pairs | None = None,
    ) -> Report:
        call = self._calls.grade(
            code,
            tests,
            checker,
            files,
            language=language,
            compare=compare,
            tolerance=tolerance,
            stop_on_failure=stop_on_failure,
            timeout=timeout,
            cpu_time=cpu_time,
            memory=memory,
            output_limit=output_limit,
            compile_timeout=compile_timeout,
            env=env,
        )
        return await (await self._transport()).send(call)

    def session(
        self,
        *,
        stateful: bool = False,
        name: str | None = None,
        env: Pairs | None = None,
        labels: Pairs | None = None,
        idle: float | None = None,
        durable: bool = False,
        snapshot: str | None = None,
    ) -> _Opening:
        return _Opening(lambda: self._session(self._calls.open(stateful, name, env, labels, idle, durable, snapshot)))

    def attach(self, session: str) -> _Opening:
        return _Opening(lambda: self._session(self._calls.find(session)))

    async def sessions(self) -> list[SessionInfo]:
        transport = await self._transport()
        found, after = await transport.send(self._calls.sessions(""))
        while after:
            more, after = await transport.send(self._calls.sessions(after))
            found += more
        return found

    async def snapshots(self) -> list[Snapshot]:
        return await (await self._transport()).send(self._calls.snapshots())

    async def delete_snapshot(self, snapshot: str) -> None:
        await (await self._transport()).send(self._calls.delete_snapshot(snapshot))

    def import_session(self, data: bytes | BinaryIO, *, name: str | None = None) -> _Opening:
        return _Opening(lambda: self._session(self._calls.import_session(data, name)))

    async def close(self) -> None:
        if self._client._shared:
            self._client.close()
        else:
            await in_thread(self._client.close)

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class AsyncSession(_AsyncRunner):
    """As Session."""

    def __init__(self, session: Session) -> None:
        self.id = session.id
        self._session = session  # it keeps a private daemon alive
        self._calls: SessionCalls = session._calls
        self._own_transport = session._own_transport.for_asyncio
        self._send = self._own_transport.send

    async def _transport(self) -> AsyncTransport:
        return self._own_transport

    async def info(self) -> SessionInfo:
        return await self._send(self._calls.info())

    async def start(
        self,
        command: Command,
        *,
        cwd: str | None = None,
        env: Pairs | None = None,
        timeout: float | None = None,
        stdin: bool = False,
        terminal: tuple[int, int] | None = None,
    ) -> AsyncProcess:
        return self.process((await self._send(self._calls.start(command, cwd, env, timeout, stdin, terminal))).number)

    async def exec(
        self,
        command: Command,
        *,
        cwd: str | None = None,
        env: Pairs | None = None,
        timeout: float | None = None,
        stdin: Data | None = None,
        terminal: tuple[int, int] | None = None,
    ) -> Completed:
        start = self._calls.start(command, cwd, env, timeout, stdin is not None, terminal)
        return await execute(self._own_transport, self._calls, start, stdin)

    def process(self, number: int) -> AsyncProcess:
        return AsyncProcess(self._own_transport, self._calls, number)

    async def processes(self) -> list[ProcessInfo]:
        return await self._send(self._calls.processes())

    async def create_context(self, language: str = "python", *, cwd: str | None = None) -> Context:
        return await self._send(self._calls.create_context(language, cwd))

    async def contexts(self) -> list[Context]:
        return await self._send(self._calls.contexts())

    async def restart_context(self, id: str) -> None:
        await self._send(self._calls.restart_context(id))

    async def remove_context(self, id: str) -> None:
        await self._send(self._calls.remove_context(id))

    async def upload(self, path: str, data: Data, *, executable: bool = False) -> None:
        await self._send(self._calls.upload(path, data, executable))

    async def download(self, path: str, *, offset: int = 0, length: int | None = None) -> bytes:
        return await self._send(self._calls.download(path, offset, length))

    async def delete(self, path: str, *, recursive: bool = False) -> None:
        await self._send(self._calls.delete(path, recursive))

    async def files(self) -> dict[str, int]:
        return await self._send(self._calls.files())

    async def stat(self, path: str) -> Entry:
        return await self._send(self._calls.stat(path))

    async def list_folder(self, path: str = "", *, depth: int = 1) -> Listing:
        return await self._send(self._calls.list_folder(path, depth))

    async def make_folder(self, path: str) -> None:
        await self._send(self._calls.make_folder(path))

    async def move(self, source: str, target: str) -> None:
        await self._send(self._calls.move(source, target))

    async def upload_folder(self, path: str, local: archive.Folder) -> None:
        with tempfile.TemporaryFile() as tar:
            await asyncio.to_thread(archive.pack, local, tar)
            await self._send(self._calls.unpack(path, tar))

    async def download_folder(self, path: str, local: archive.Folder) -> list[str]:
        with tempfile.TemporaryFile() as tar:
            async with contextlib.aclosing(self._own_transport.receive(self._calls.pack(path))) as body:
                async for piece in body:
                    tar.write(piece)
            return await asyncio.to_thread(archive.extract, tar, local)

    @contextlib.asynccontextmanager
    async def watch(self, path: str = "", *, recursive: bool = False) -> AsyncIterator[AsyncIterator[Change]]:
        async with contextlib.aclosing(self._own_transport.events(self._calls.watch(path, recursive))) as events:
            await anext(events)
            yield (change async for event in events if (change := of_watch(event)))

    @contextlib.asynccontextmanager
    async def forward(self, port: int, *, local_port: int = 0) -> AsyncIterator[int]:
        route = self._calls.port(port)
        await self.info()  # fails now if the session has ended, and not at the first connection
        with forward.listen(local_port) as listener:
            serving = asyncio.create_task(forward.serve(self._own_transport, route, listener))
            try:
                yield listener.getsockname()[1]
            finally:
                serving.cancel()
                await asyncio.wait([serving])

    async def checkpoint(self) -> bool:
        return await self._send(self._calls.checkpoint())

    async def pause(self) -> SessionInfo:
        return await self._send(self._calls.change_state("pause"))

    async def park(self) -> SessionInfo:
        return await self._send(self._calls.change_state("park"))

    async def resume(self) -> SessionInfo:
        return await self._send(self._calls.change_state("resume"))

    async def snapshot(self, name: str | None = None) -> str:
        return await self._send(self._calls.snapshot(name))

    async def fork(self, count: int = 1) -> "list[AsyncSession]":
        client, transport = self._session._client, self._session._own_transport
        return [AsyncSession(Session(client, transport, id)) for id in await self._send(self._calls.fork(count))]

    async def export(self, file: BinaryIO) -> None:
        async with contextlib.aclosing(self._own_transport.receive(self._calls.export(file))) as body:
            async for piece in body:
                file.write(piece)

    async def cancel(self) -> None:
        await self._send(self._calls.cancel())

    async def restart(self) -> None:
        await self._send(self._calls.restart())

    async def close(self) -> None:
        with contextlib.suppress(SessionEnded, DaemonUnavailable):
            await self._send(self._calls.close())

    async def __aenter__(self) -> "AsyncSession":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
