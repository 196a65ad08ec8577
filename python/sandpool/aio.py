"""The client for asyncio. Cancelling a task cancels its run."""

import asyncio
import concurrent.futures
import contextlib
import threading
from collections.abc import AsyncGenerator, Callable, Generator, Mapping
from typing import Any, BinaryIO, TypeVar

from .client import Client, Code, Files, Session, _Runner
from .results import Output, Result
from .transport import HangUp, hang_up

T = TypeVar("T")


async def in_thread(work: Callable[[], T], stop: HangUp | None = None) -> T:
    """On a thread of its own, since a few long runs would fill asyncio's pool."""
    stop = stop or HangUp()
    done: concurrent.futures.Future[T] = concurrent.futures.Future()
    done.set_running_or_notify_cancel()

    def serve() -> None:
        hang_up.set(stop)
        try:
            done.set_result(work())
        except BaseException as error:
            done.set_exception(error)

    threading.Thread(target=serve, daemon=True).start()
    try:
        return await asyncio.wrap_future(done)
    except asyncio.CancelledError:
        stop()
        raise


class _AsyncRunner:
    _runner: _Runner

    async def run(
        self,
        code: Code,
        language: str = "python",
        *,
        timeout: float | None = None,
        stdin: bytes | str | None = None,
        files: Files | None = None,
    ) -> Result:
        return await in_thread(lambda: self._runner.run(code, language, timeout=timeout, stdin=stdin, files=files))

    async def stream(
        self,
        code: Code,
        language: str = "python",
        *,
        timeout: float | None = None,
        stdin: bytes | str | None = None,
        files: Files | None = None,
    ) -> AsyncGenerator[Output | Result, None]:
        events = self._runner.stream(code, language, timeout=timeout, stdin=stdin, files=files)
        stop = HangUp()
        try:
            while event := await in_thread(lambda: next(events, None), stop):
                yield event
        finally:
            stop()
            with contextlib.suppress(ValueError):  # its thread is still in it, and is about to fail
                events.close()


class _Opening:
    """For `await`, and for `async with`."""

    def __init__(self, open_session: Callable[[], Session]) -> None:
        self._open = open_session

    def __await__(self) -> Generator[Any, None, "AsyncSession"]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> "AsyncSession":
        self._session = AsyncSession(await in_thread(self._open))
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
        self._runner = self._client = Client(
            url, token=token, ca_file=ca_file, profile=profile, agent=agent, config=config
        )

    async def check(self, code: Code, language: str = "python") -> Result:
        return await in_thread(lambda: self._client.check(code, language))

    def session(self, *, stateful: bool = False) -> _Opening:
        return _Opening(lambda: self._client.session(stateful=stateful))

    async def close(self) -> None:
        await in_thread(self._client.close)

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class AsyncSession(_AsyncRunner):
    """As Session."""

    def __init__(self, session: Session) -> None:
        self._runner = self._session = session
        self.id = session.id

    async def upload(self, path: str, data: bytes | str | BinaryIO, *, executable: bool = False) -> None:
        await in_thread(lambda: self._session.upload(path, data, executable=executable))

    async def download(self, path: str) -> bytes:
        return await in_thread(lambda: self._session.download(path))

    async def delete(self, path: str) -> None:
        await in_thread(lambda: self._session.delete(path))

    async def files(self) -> dict[str, int]:
        return await in_thread(self._session.files)

    async def cancel(self) -> None:
        await in_thread(self._session.cancel)

    async def restart(self) -> None:
        await in_thread(self._session.restart)

    async def close(self) -> None:
        await in_thread(self._session.close)

    async def __aenter__(self) -> "AsyncSession":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
